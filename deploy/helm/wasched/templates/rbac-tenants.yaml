# Bound in a namespace, this manages that namespace's policies. Their status is the scheduler's to write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "wasched.name" . }}-policy-editor
  labels:
    {{- include "wasched.labels" . | nindent 4 }}
    {{- if .Values.policies.aggregateToEditors }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [wasched.io]
    resources: [schedulingpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "wasched.name" . }}-policy-viewer
  labels:
    {{- include "wasched.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [wasched.io]
    resources: [schedulingpolicies]
    verbs: [get, list, watch]
