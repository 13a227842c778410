{{/* What the release's objects are called, with room for the longest suffix. */}}
{{- define "wasched.name" -}}
{{- ternary .Release.Name (printf "%s-wasched" .Release.Name) (contains "wasched" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{/* The enabled components as a JSON map, from `scheduler` or `extender` to the name of its objects. */}}
{{- define "wasched.components" -}}
{{- $found := dict -}}
{{- range list "scheduler" "extender" -}}
{{- if (get $.Values .).enabled }}{{ $_ := set $found . (printf "%s-%s" (include "wasched.name" $) .) }}{{ end -}}
{{- end -}}
{{- if not $found }}{{ fail "scheduler.enabled and extender.enabled are both false, so nothing would run" }}{{ end -}}
{{- toJson $found -}}
{{- end }}

{{- define "wasched.labels" -}}
app.kubernetes.io/name: wasched
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The subjects of a binding to every enabled component. */}}
{{- define "wasched.subjects" -}}
subjects:
{{- range include "wasched.components" . | fromJson }}
  - {kind: ServiceAccount, name: {{ . }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}

{{/* The files under /etc/wasched. */}}
{{- define "wasched.files" -}}
{{- $header := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" -}}
scheduler.yaml: |
  {{- merge (deepCopy .Values.scheduler.config) $header | toYaml | nindent 2 }}
policy-settings.yaml: |
  {{- toYaml .Values.policies.settings | nindent 2 }}
{{- end }}

{{/*
The addresses for --allow-from, given a component's `allowFrom`. Not every network plugin enforces a NetworkPolicy, so
wasched checks addresses itself too. It cannot check selectors, and with any of those this is empty.
*/}}
{{- define "wasched.allowedAddresses" -}}
{{- $addresses := list "127.0.0.1" "::1" -}}
{{- $hasSelector := false -}}
{{- range . -}}
{{- if .ipBlock }}{{ $addresses = append $addresses .ipBlock.cidr }}{{ else }}{{ $hasSelector = true }}{{ end -}}
{{- end -}}
{{- if not $hasSelector }}{{ join "," $addresses }}{{ end -}}
{{- end }}

{{/* "true" if `cacheVolume` is a claim that only one node may mount, or one of which that cannot be ruled out. */}}
{{- define "wasched.cacheIsOnOneNode" -}}
{{- with .Values.cacheVolume.persistentVolumeClaim -}}
{{- $claim := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace .claimName -}}
{{- $modes := dig "spec" "accessModes" list $claim -}}
{{- if has "ReadWriteOncePod" $modes }}
{{- fail "cacheVolume: a ReadWriteOncePod claim cannot be shared, not even during an update; use cacheClaimTemplate" }}
{{- end -}}
{{- not (has "ReadWriteMany" $modes) -}}
{{- end -}}
{{- end }}
