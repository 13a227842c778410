# docs/deploy.md says how to install the chart. Helm refuses a misspelt value, also in policies.settings, and wasched
# refuses one in scheduler.config when it starts.

# No image is published, so set the repository to where you have pushed yours.
image:
  repository: wasched
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# `wasched run`, with probes, a disruption budget and a Service for /metrics on port 10280. One replica leads.
# The default scheduler places these pods. Without them, wasched's pods stay pending, and running pods are not affected.
scheduler:
  enabled: true
  replicas: 2
  # The schedulerName of the pods to place. If the profiles of `config` have names, this must be one of them.
  name: wasched
  # The fields of a KubeSchedulerConfiguration, such as `profiles`. See docs/cli.md.
  config: {}
  # How long room is held for a gang that waits for other pods to end. 0 turns that off.
  gangHold: 10m
  # The NetworkPolicy peers that may read the metrics, which name every tenant's policies. Default: none.
  # Unless a peer is a selector, wasched checks the addresses too, in case the network plugin enforces nothing.
  # Only the NetworkPolicy applies an ipBlock's `except`. Probes and `kubectl port-forward` always work.
  #   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  allowFrom: []
  # Keeps every decision in /var/lib/wasched/recording, for `explain --recording` and `compare --recording`.
  recording:
    enabled: true
    # The most that a replica keeps. Its oldest decisions go first.
    size: 512Mi
    # The spec of a claim for each replica, in place of an emptyDir. The workload then is a StatefulSet.
    # Delete an existing StatefulSet first, because Kubernetes cannot add claims to one.
    #   {resources: {requests: {storage: 1Gi}}}
    claimTemplate: {}
  # Further flags for `wasched run`.
  extraArgs: []

# `wasched extender`, for a stock kube-scheduler to call on port 10281.
extender:
  enabled: false
  replicas: 2
  # A fixed address for its Service, since kube-scheduler often cannot resolve cluster names.
  clusterIP: ""
  # Required, because the extender has no authentication. The peers that may call it, as in scheduler.allowFrom:
  # kube-scheduler's hosts, and whatever scrapes metrics.
  #   - ipBlock: {cidr: 192.0.2.0/28}
  allowFrom: []
  # Further flags for `wasched extender`.
  extraArgs: []

policies:
  # The contents of --policy-settings: signers, and what tenants may do. See docs/policies.md. A change restarts no pod.
  settings: {}
  # The resources behind the kinds that policies are granted, besides the standard ones. A policy does not come into
  # force until wasched can read its kinds.
  #   - {apiGroup: kubevirt.io, resources: [virtualmachineinstances]}
  extraKinds: []
  # The pull secrets that policies may name. No other Secret can be read.
  #   - {namespace: shop, names: [registry-login]}
  pullSecrets: []
  # Gives the `edit` and `admin` roles the right to manage their namespace's SchedulingPolicies, and `view` the right to
  # read them. None of these roles can write a status or a ClusterSchedulingPolicy.
  aggregateToEditors: true

# ValidatingAdmissionPolicies that keep owners from writing the annotations that accounting trusts, also through a
# pod's status or binding, and keep wasched from writing ConfigMaps other than wasched-last-good-*.
# A role cannot be limited to that prefix, so without them wasched gets no right to keep last good versions in ConfigMaps.
admission:
  enabled: true
  # Pod annotations that only a scheduler may ever write. An annotation that a policy has written is guarded on that
  # pod anyway. List it here if owners must not set it on other pods either.
  extraAnnotations: []
  # Also guards volume.kubernetes.io/selected-node on claims. Turn this off if an operator sets that annotation and
  # may not create, update or patch volumes.
  claims: true

# The rest applies to the pods of both the scheduler and the extender.

# Use "[::]" in an IPv6 cluster.
listenAddress: 0.0.0.0
# json or text.
logFormat: json
# There is no memory limit by default. Workers and compilers keep within one if you set it.
# Compiling Python or JavaScript then takes 2Gi.
resources:
  requests: {cpu: 250m, memory: 256Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
podAnnotations: {}
# The volume source for compiled code and the last good versions of policies. The default is an emptyDir, which
# outlasts a container but not its pod. With a claim, all pods are kept on one node, unless Helm finds it to be ReadWriteMany.
cacheVolume: {}
# In place of that, the spec of a claim for each replica. The workloads then are StatefulSets.
#   {resources: {requests: {storage: 2Gi}}}
cacheClaimTemplate: {}
# These go into the pod specs unchanged, for example to mount policies that come from files.
extraVolumes: []
extraVolumeMounts: []
extraEnv: []
