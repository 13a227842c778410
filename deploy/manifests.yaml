---
# Source: wasched/templates/workloads.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wasched-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    app.kubernetes.io/component: scheduler
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: wasched
      app.kubernetes.io/instance: "wasched"
      app.kubernetes.io/component: scheduler
  # Without any peer, this admits only the pod's own node, as the kubelet's probes need.
  policyTypes: [Ingress]

---
# Source: wasched/templates/workloads.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wasched-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: wasched
      app.kubernetes.io/instance: "wasched"
      app.kubernetes.io/component: scheduler
---
# Source: wasched/templates/workloads.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wasched-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    app.kubernetes.io/component: scheduler
---
# Source: wasched/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: wasched
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
data:
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
  policy-settings.yaml: |
    {}

---
# Source: wasched/templates/rbac-read.yaml
# What both the scheduler and the extender read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wasched-reader
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
    verbs: [get, list, watch]
  # What describes gangs. Most clusters serve none of these.
  - apiGroups: [scheduling.k8s.io, scheduling.run.ai, scheduling.sigs.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [wasched.io]
    resources: [clusterschedulingpolicies, schedulingpolicies]
    verbs: [list, watch]
  # Policies' components may be in any namespace's ConfigMaps.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
---
# Source: wasched/templates/rbac-tenants.yaml
# Bound in a namespace, this manages that namespace's policies. Their status is the scheduler's to write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wasched-policy-editor
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [wasched.io]
    resources: [schedulingpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Source: wasched/templates/rbac-tenants.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wasched-policy-viewer
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [wasched.io]
    resources: [schedulingpolicies]
    verbs: [get, list, watch]

---
# Source: wasched/templates/rbac-write.yaml
# What the scheduler writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wasched-scheduler
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
rules:
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # To see that a pod is not bound before its devices are released, and to preempt.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, patch]
  # It creates and deletes only the claims for extended resources.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, update, patch, delete]
  # From Kubernetes 1.36, writing an allocation or a reservation takes both.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [update, patch]
  - apiGroups: [scheduling.k8s.io, scheduling.run.ai]
    resources: [podgroups/status]
    verbs: [patch]
  # Volcano's PodGroup has no status subresource.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [wasched.io]
    resources: [clusterschedulingpolicies/status, schedulingpolicies/status]
    verbs: [patch]
---
# Source: wasched/templates/rbac-read.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wasched-reader
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wasched-reader}
subjects:
  - {kind: ServiceAccount, name: wasched-scheduler, namespace: "kube-system"}

---
# Source: wasched/templates/rbac-write.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wasched-scheduler
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wasched-scheduler}
subjects:
  - {kind: ServiceAccount, name: wasched-scheduler, namespace: "kube-system"}
---
# Source: wasched/templates/last-good.yaml
# The last good versions of cluster policies are kept in ConfigMaps, so that they outlast every pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wasched-last-good
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, patch, delete]
---
# Source: wasched/templates/rbac-write.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wasched-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
rules:
  # Kubernetes cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wasched-scheduler]
    verbs: [get, update]
---
# Source: wasched/templates/last-good.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wasched-last-good
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wasched-last-good}
subjects:
  - {kind: ServiceAccount, name: wasched-scheduler, namespace: "kube-system"}
---
# Source: wasched/templates/rbac-write.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wasched-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wasched-scheduler}
subjects:
  - {kind: ServiceAccount, name: wasched-scheduler, namespace: "kube-system"}

---
# Source: wasched/templates/workloads.yaml
apiVersion: v1
kind: Service
metadata:
  name: wasched-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    app.kubernetes.io/component: scheduler
spec:
  selector:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    app.kubernetes.io/component: scheduler
  ports:
    - {name: http, port: 10280, targetPort: http}
---
# Source: wasched/templates/workloads.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wasched-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: wasched
      app.kubernetes.io/instance: "wasched"
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wasched
        app.kubernetes.io/instance: "wasched"
        app.kubernetes.io/component: scheduler
      annotations:
        # The configuration is read once, so a change to it has to replace the pods. The settings are followed.
        checksum/config: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
    spec:
      serviceAccountName: wasched-scheduler
      priorityClassName: "system-cluster-critical"
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: wasched
                    app.kubernetes.io/instance: "wasched"
                    app.kubernetes.io/component: scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each mount opens the cache to the group, and wasched no longer trusts it.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wasched
          image: "wasched:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - "--scheduler-name=wasched"
            - --config=/etc/wasched/scheduler.yaml
            - --leader-elect
            - --lease-name=wasched-scheduler
            - --lease-namespace=kube-system
            - --gang-hold=10m
            - --record=/var/lib/wasched/recording
            - --record-size=512Mi
            - --policy-settings=/etc/wasched/policy-settings.yaml
            - "--listen=0.0.0.0:10280"
            - "--allow-from=127.0.0.1,::1"
            - --log-format=json
          env:
            # A subdirectory, because the cache has to be private and the root of a volume is not.
            - {name: WASCHED_CACHE_DIR, value: /var/cache/wasched/scheduler}
          ports:
            - {name: http, containerPort: 10280}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/wasched, readOnly: true}
            - {name: cache, mountPath: /var/cache/wasched}
            - {name: tmp, mountPath: /tmp}
            - {name: recording, mountPath: /var/lib/wasched}
      volumes:
        - name: config
          configMap: {name: wasched}
        # The compiler's input and output pass through here.
        - name: tmp
          emptyDir: {}
        - name: cache
          emptyDir: {}
        - name: recording
          emptyDir: {}
---
# Source: wasched/templates/admission.yaml
# Usage is summed from annotations, so an owner who could write them could hide what a pod takes, or pose as another.
# Whoever may bind pods or write volumes in the whole cluster could do that anyway, and is exempt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wasched-annotations
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        # An update of the status can change annotations too, and a binding adds its own to the pod.
        resources: ["pods","pods/status","pods/binding","bindings","persistentvolumeclaims","persistentvolumeclaims/status"]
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
        || key.startsWith('wasched.io/selected-') || key.contains('.tenant.wasched.io/'))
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
# Source: wasched/templates/last-good.yaml
# A role cannot be limited to a prefix, and in kube-system other ConfigMaps say who administers the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wasched-last-good
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "kube-system"}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [configmaps]
  matchConditions:
    - name: by-wasched
      expression: "request.userInfo.username in [\"system:serviceaccount:kube-system:wasched-scheduler\"]"
  validations:
    - expression: "(object != null ? object : oldObject).metadata.name.startsWith('wasched-last-good-')"
      message: wasched may write only the ConfigMaps whose names start with wasched-last-good-
      reason: Forbidden
---
# Source: wasched/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wasched-annotations
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
spec:
  policyName: wasched-annotations
  validationActions: [Deny]

---
# Source: wasched/templates/last-good.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wasched-last-good
  labels:
    app.kubernetes.io/name: wasched
    app.kubernetes.io/instance: "wasched"
spec:
  policyName: wasched-last-good
  validationActions: [Deny]
