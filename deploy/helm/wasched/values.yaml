# docs/deploy.md explains these, and values.schema.json refuses a misspelt one.

image:
  repository: wasched
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# `wasched run`.
scheduler:
  enabled: true
  replicas: 2
  # The schedulerName of its pods. If the profiles of `config` have names, this must be one of them.
  name: wasched
  # The fields of a KubeSchedulerConfiguration, such as `profiles`.
  config: {}
  # How long room is held for a gang that waits for other pods to end. 0 turns that off.
  gangHold: 10m
  # The peers that may read its metrics, which name every tenant's policies. Default: none.
  #   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  allowFrom: []
  # Every decision, for `explain --recording` and `compare --recording`.
  recording:
    enabled: true
    # The most that a replica keeps. Its oldest decisions go first.
    size: 512Mi
    # The spec of a claim for each replica, in place of an emptyDir. The workload then is a StatefulSet.
    #   {resources: {requests: {storage: 1Gi}}}
    claimTemplate: {}
  extraArgs: []

# `wasched extender`, for a stock kube-scheduler to call.
extender:
  enabled: false
  replicas: 2
  # A fixed address for its Service, since kube-scheduler often cannot resolve cluster names.
  clusterIP: ""
  # Required. The peers that may call it: kube-scheduler's hosts, and whatever scrapes metrics.
  #   - ipBlock: {cidr: 192.0.2.0/28}
  allowFrom: []
  extraArgs: []

policies:
  # The contents of --policy-settings: signers, and what tenants may do. A change restarts no pod.
  settings: {}
  # The resources behind the kinds that policies are granted, besides the standard ones:
  #   - {apiGroup: kubevirt.io, resources: [virtualmachineinstances]}
  extraKinds: []
  # The pull secrets that policies may name. No other Secret can be read.
  #   - {namespace: shop, names: [registry-login]}
  pullSecrets: []
  # Gives the `edit` and `admin` roles the right to manage their namespace's SchedulingPolicies.
  aggregateToEditors: true

# Keeps owners from writing the annotations that accounting trusts, and wasched from writing others' ConfigMaps.
# Without it, wasched gets no right to keep last good versions in ConfigMaps.
admission:
  enabled: true
  # Pod annotations that only a scheduler may ever write. Those that a policy has written on a pod need no listing.
  extraAnnotations: []
  # Also guards volume.kubernetes.io/selected-node on claims.
  claims: true

# The rest applies to the pods of both.

# "[::]" in an IPv6 cluster.
listenAddress: 0.0.0.0
logFormat: json
# Workers and compilers keep within a memory limit, if you set one. Compiling Python or JavaScript then takes 2Gi.
resources:
  requests: {cpu: 250m, memory: 256Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
podAnnotations: {}
# The volume source for compiled code and the last good versions of policies. Default: an emptyDir.
cacheVolume: {}
# In place of that, the spec of a claim for each replica. The workloads then are StatefulSets.
#   {resources: {requests: {storage: 2Gi}}}
cacheClaimTemplate: {}
# For policies that come from files, and the like.
extraVolumes: []
extraVolumeMounts: []
extraEnv: []
