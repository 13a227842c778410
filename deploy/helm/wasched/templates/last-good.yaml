{{- if .Values.admission.enabled }}
{{- $name := printf "%s-last-good" (include "wasched.name" .) }}
{{- $accounts := list }}
{{- range include "wasched.components" . | fromJson }}
{{- $accounts = append $accounts (printf "system:serviceaccount:%s:%s" $.Release.Namespace .) }}
{{- end -}}
# The last good versions of cluster policies are kept in ConfigMaps, so that they outlast every pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "wasched.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "wasched.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "wasched.subjects" . }}
---
# A role cannot be limited to a prefix, and in kube-system other ConfigMaps say who administers the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "wasched.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [configmaps]
  matchConditions:
    - name: by-wasched
      expression: {{ printf "request.userInfo.username in %s" (toJson $accounts) | quote }}
  validations:
    - expression: "(object != null ? object : oldObject).metadata.name.startsWith('wasched-last-good-')"
      message: wasched may write only the ConfigMaps whose names start with wasched-last-good-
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
