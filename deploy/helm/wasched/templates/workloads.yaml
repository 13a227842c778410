{{- if and .Values.cacheVolume .Values.cacheClaimTemplate }}{{ fail "give cacheVolume or cacheClaimTemplate, not both" }}{{ end }}
{{- if and .Values.extender.enabled (not .Values.extender.allowFrom) }}
{{- fail "extender.allowFrom is required: list the addresses that kube-scheduler calls from, as in [{ipBlock: {cidr: 192.0.2.0/28}}]" }}
{{- end }}
{{- range $component, $name := include "wasched.components" . | fromJson }}
{{- $own := get $.Values $component }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "wasched.labels" $) $component }}
{{- $port := get (dict "scheduler" 10280 "extender" 10281) $component }}
{{- /* `helm upgrade --reuse-values` may bring values from before there were recordings. */}}
{{- $records := and (eq $component "scheduler") (dig "recording" "enabled" true $own) }}
{{- $claims := dict }}
{{- with $.Values.cacheClaimTemplate }}{{ $_ := set $claims "cache" . }}{{ end }}
{{- with and $records (dig "recording" "claimTemplate" dict $own) }}{{ $_ := set $claims "recording" . }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: apps/v1
kind: {{ if $claims }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  {{- with $claims }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    {{- range $volume, $spec := . }}
    - metadata: {name: {{ $volume }}}
      spec: {{- merge (deepCopy $spec) (dict "accessModes" (list "ReadWriteOnce")) | toYaml | nindent 8 }}
    {{- end }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        # The configuration is read once, so a change to it has to replace the pods. The settings are followed.
        checksum/config: {{ toJson $.Values.scheduler.config | sha256sum | quote }}
        {{- with $.Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with $.Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $.Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- if eq (include "wasched.cacheIsOnOneNode" $) "true" }}
        # A pod on another node could not mount the cache.
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "wasched.labels" $ | nindent 18 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $labels | nindent 20 }}
        {{- end }}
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
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            {{- if eq $component "scheduler" }}
            - run
            - {{ printf "--scheduler-name=%s" $own.name | quote }}
            - --config=/etc/wasched/scheduler.yaml
            - --leader-elect
            - --lease-name={{ $name }}
            - --lease-namespace={{ $.Release.Namespace }}
            - --gang-hold={{ dig "gangHold" "10m" $own }}
            {{- if $records }}
            - --record=/var/lib/wasched/recording
            - --record-size={{ dig "recording" "size" "512Mi" $own }}
            {{- end }}
            {{- else }}
            - extender
            {{- end }}
            - --policy-settings=/etc/wasched/policy-settings.yaml
            - {{ printf "--listen=%s:%d" $.Values.listenAddress $port | quote }}
            {{- with include "wasched.allowedAddresses" $own.allowFrom }}
            - {{ printf "--allow-from=%s" . | quote }}
            {{- end }}
            - --log-format={{ $.Values.logFormat }}
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # A subdirectory, because the cache has to be private and the root of a volume is not.
            - {name: WASCHED_CACHE_DIR, value: /var/cache/wasched/{{ $component }}}
            {{- with $.Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ $port }}}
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
          resources: {{- toYaml $.Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/wasched, readOnly: true}
            - {name: cache, mountPath: /var/cache/wasched}
            - {name: tmp, mountPath: /tmp}
            {{- if $records }}
            - {name: recording, mountPath: /var/lib/wasched}
            {{- end }}
            {{- with $.Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ include "wasched.name" $ }}}
        # The compiler's input and output pass through here.
        - name: tmp
          emptyDir: {}
        {{- if not $.Values.cacheClaimTemplate }}
        - name: cache
          {{- $.Values.cacheVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- end }}
        {{- if and $records (not $claims.recording) }}
        - name: recording
          emptyDir: {}
        {{- end }}
        {{- with $.Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- with $own.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  {{- if eq $component "extender" }}
  # Each replica knows only of the pods in flight that it has passed itself.
  sessionAffinity: ClientIP
  {{- end }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $labels | nindent 6 }}
  # Without any peer, this admits only the pod's own node, as the kubelet's probes need.
  policyTypes: [Ingress]
  {{- with $own.allowFrom }}
  ingress:
    - from: {{ toJson . }}
  {{- end }}
{{- end }}
