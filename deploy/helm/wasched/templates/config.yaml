apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "wasched.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "wasched.labels" . | nindent 4 }}
data: {{- include "wasched.files" . | nindent 2 }}
