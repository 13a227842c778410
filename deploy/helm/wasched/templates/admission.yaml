{{- if .Values.admission.enabled }}
{{- $name := printf "%s-annotations" (include "wasched.name" .) }}
{{- $resources := list "pods" "pods/status" "pods/binding" "bindings" }}
{{- if .Values.admission.claims }}
{{- $resources = concat $resources (list "persistentvolumeclaims" "persistentvolumeclaims/status") }}
{{- end -}}
# Usage is summed from annotations, so an owner who could write them could hide what a pod takes, or pose as another.
# Whoever may bind pods or write volumes in the whole cluster could do that anyway, and is exempt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "wasched.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        # An update of the status can change annotations too, and a binding adds its own to the pod.
        resources: {{ toJson $resources }}
  variables:
    - name: after
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
    - name: before
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: changed
      expression: >-
        variables.after.filter(key, !(key in variables.before) || variables.before[key] != variables.after[key])
        + variables.before.filter(key, !(key in variables.after))
    - name: isPod
      expression: request.resource.resource != 'persistentvolumeclaims'
    - name: isScheduler
      expression: authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
    - name: isOpen
      expression: "request.kind.kind == 'Pod' && (oldObject == null || has(dyn(oldObject).spec.schedulingGates))"
    # Volcano's scheduler and KubeVirt's CDI may only update volumes. An expression can afford two checks at most.
    - name: mayCreateVolumes
      expression: authorizer.group('').resource('persistentvolumes').check('create').allowed()
    - name: mayChangeVolumes
      expression: >-
        authorizer.group('').resource('persistentvolumes').check('patch').allowed()
        || authorizer.group('').resource('persistentvolumes').check('update').allowed()
    # The scheduler lists there the annotations that policies wrote when it placed the pod.
    - name: reserved
      expression: "'wasched.io/reserved' in variables.before ? variables.before['wasched.io/reserved'].split(',') : []"
    # What a placement records.
    - name: records
      expression: >-
        variables.changed.filter(key, key in ['wasched.io/policies', 'wasched.io/reserved'] || key in variables.reserved
        || key.startsWith('wasched.io/selected-') || key.contains('.tenant.wasched.io/')
        {{- with .Values.admission.extraAnnotations }} || key in {{ toJson . }}{{ end }})
    # What a guest asks for, and is charged with afterwards.
    - name: requests
      expression: >-
        variables.changed.filter(key, key in ['wasched.io/hypervisor', 'wasched.io/vcpus', 'wasched.io/memory',
        'wasched.io/disks', 'wasched.io/nics', 'wasched.io/device-requests', 'wasched.io/groups', 'wasched.io/batch'])
  validations:
    - expression: "!variables.isPod || size(variables.records) == 0 || variables.isScheduler"
      messageExpression: "'only a scheduler may set, change or remove the annotation ' + variables.records[0]"
      reason: Forbidden
    - expression: "!variables.isPod || variables.isOpen || size(variables.requests) == 0 || variables.isScheduler"
      messageExpression: "'the annotation ' + variables.requests[0] + ' is fixed once the pod can be scheduled'"
      reason: Forbidden
    - expression: >-
        variables.isPod || !('volume.kubernetes.io/selected-node' in variables.changed)
        || variables.isScheduler || variables.mayChangeVolumes || variables.mayCreateVolumes
      message: only a scheduler or a provisioner may set, change or remove the annotation volume.kubernetes.io/selected-node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "wasched.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
