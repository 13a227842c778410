# The schema catches slips when an object is applied. The scheduler checks the rest, and answers in the status.
# Keep `versions` the same as in schedulingpolicies.yaml; a test compares them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterschedulingpolicies.wasched.io
spec:
  group: wasched.io
  scope: Cluster
  names:
    kind: ClusterSchedulingPolicy
    plural: clusterschedulingpolicies
    singular: clusterschedulingpolicy
    shortNames: [cschedpol]
    categories: [wasched]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Failures, type: integer, jsonPath: .status.failures.count}
        - {name: Would-Change, type: integer, jsonPath: .status.shadow.count}
        - {name: Degraded, type: string, jsonPath: '.status.conditions[?(@.type=="Degraded")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Refusals, type: integer, jsonPath: .status.refusals.count, priority: 1}
        - {name: Candidate-Percent, type: integer, jsonPath: .status.candidate.percent, priority: 1}
        - {name: Digest, type: string, jsonPath: .status.inForce.digest, priority: 1}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
      schema:
        openAPIV3Schema:
          description: >-
            A WebAssembly component that wasched runs when it places pods. A ClusterSchedulingPolicy is the
            administrator's. A SchedulingPolicy is for the pods of its own namespace, within the administrator's limits.
            A name has at most 63 characters, and a cluster policy cannot take the name of a profile's plugin.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              description: >-
                Which component runs, with what arguments, and for which pods. An unknown field is an error.
              type: object
              required: [source]
              properties:
                source:
                  description: >-
                    Where the component is: builtin://NAME, oci://HOST/REPOSITORY@sha256:... or a tag,
                    configmap://[NAMESPACE/]NAME/KEY, an https URL, or a path. A path is absolute and in the scheduler's
                    container, except that in a file it may be relative to that file. A ConfigMap's key holds what
                    `wasched plugin push` wrote, or a component of up to 1 MiB; with -f, the ConfigMap must be in the
                    input. A SchedulingPolicy may use a built-in plugin, a ConfigMap of its namespace, or a digest in a
                    registry that the administrator lists.
                  type: string
                  minLength: 1
                  maxLength: 2048
                digest:
                  description: >-
                    The digest that the component's own bytes must have, as sha256sum prints it. An https source needs
                    one, and a built-in plugin takes none.
                  type: string
                  pattern: ^sha256:[0-9a-f]{64}$
                pullSecret:
                  description: >-
                    For an oci:// source, a Secret of type kubernetes.io/dockerconfigjson: NAME in a SchedulingPolicy,
                    and NAMESPACE/NAME in a ClusterSchedulingPolicy. The chart must list it in policies.pullSecrets. As
                    for the kubelet, a login's key may have a path and wildcards, and the closest one is used. A login
                    is a password, an identitytoken or a registrytoken. With -f, your Docker login stands in for the
                    Secret.
                  type: string
                  maxLength: 317
                args:
                  description: >-
                    The component's arguments, at most 256 KiB as JSON. The default is {}.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                podSelector:
                  description: >-
                    The pods that the policy runs for, with at most 256 keys and values in all. If it is absent or
                    empty, the policy runs for all pods.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 128
                      additionalProperties: {type: string, maxLength: 63}
                    matchExpressions:
                      type: array
                      maxItems: 256
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string, maxLength: 317}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            maxItems: 255
                            items: {type: string, maxLength: 63}
                weight:
                  description: >-
                    What the policy's scores, which run from 0 to 100, are multiplied by. The default is 1. A
                    SchedulingPolicy may have up to the administrator's maxWeight.
                  type: integer
                  minimum: 1
                  maximum: 100000
                  default: 1
                mode:
                  description: >-
                    Enforce, the default, or Shadow. A shadow filters and scores once the pod has its node, and changes
                    nothing; its reserve step is not called. status.shadow says what it would have changed. Each shadow
                    is judged on its own, against the real cluster; `wasched compare` shows the sum of its effects.
                  type: string
                  enum: [Enforce, Shadow]
                  default: Enforce
                failurePolicy:
                  description: >-
                    When the policy fails on a pod or cannot be loaded, Fail keeps the pod pending and Ignore goes on
                    without the policy. If it is absent, only a failure to score is ignored. Even under Ignore, pods
                    wait up to two seconds for a policy to load.
                  type: string
                  enum: [Fail, Ignore]
                kinds:
                  description: >-
                    Further kinds of object that the policy may read, as Kind or Kind.group, and never Secret. Without
                    any, a cluster policy reads nodes, pods, namespaces, Services, ReplicaSets, StatefulSets,
                    ReplicationControllers, disruption budgets, PodGroups, Workloads, and the kinds of storage and
                    devices. A SchedulingPolicy may ask for the kinds that the administrator lists, and sees only its
                    namespace's objects.


                    The scheduler must be allowed to list and watch each kind, which the chart's policies.extraKinds
                    arranges. Otherwise the version is refused or, if that right is lost later, counts as failing. A
                    kind that the cluster lacks has no objects.
                  type: array
                  maxItems: 64
                  items: {type: string, maxLength: 317}
                budget:
                  description: >-
                    What one call may use. For a SchedulingPolicy, the administrator's maxBudget is both the default and
                    the limit.
                  type: object
                  properties:
                    fuel:
                      description: >-
                        About one unit for each wasm instruction or copied byte, as a quantity such as 20M. A cluster
                        policy has 1G by default, and at most 100G.
                      x-kubernetes-int-or-string: true
                    memory:
                      description: >-
                        Bytes of memory, as a quantity. A cluster policy has 64Mi by default, and at most 512Mi.
                      x-kubernetes-int-or-string: true
                candidate:
                  description: >-
                    The next version. It decides for its percent of workloads, and is compared with the stable version
                    for the rest. Fields that are left out are the policy's own. If one of its calls fails, the stable
                    version decides for that pod, whatever failurePolicy says.


                    While a candidate is loading or refused, Ready is False and no pod waits; an earlier candidate
                    stays, with a share that cannot grow. After a restart, the pods of its share wait while it loads
                    again. Removing it or lowering percent takes effect at once. To promote it, make its fields the
                    policy's own and remove it in one edit: it keeps its component, even if its tag has moved, and its
                    share until it has passed its trial.
                  type: object
                  properties:
                    source: {type: string, minLength: 1, maxLength: 2048}
                    digest:
                      description: If it is left out, the policy's own holds only for the policy's own source.
                      type: string
                      pattern: ^sha256:[0-9a-f]{64}$
                    args:
                      description: They replace the policy's own as a whole.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    percent:
                      description: >-
                        The share of workloads that the candidate decides for, 0 by default. A workload is a pod's
                        controller, or a ReplicaSet's Deployment, or else the pod itself. A larger share only adds
                        workloads, and each policy starts with other ones.
                      type: integer
                      minimum: 0
                      maximum: 100
                      default: 0
            status:
              description: >-
                What the scheduler has made of the policy. The leader of `wasched run` writes it, and the extender
                writes only extenderRefusals. Counts belong to one version, and go on through restarts and changes of
                leader. They lag by two seconds, or ten for refusals and totals, and a leader that stops loses that
                much.
              type: object
              properties:
                observedGeneration:
                  description: The generation that the conditions are about.
                  type: integer
                  format: int64
                conditions:
                  description: >-
                    Ready is True when the spec as it stands is in force, its candidate included. Otherwise its message
                    names the fields at fault. Its reasons are:


                    Loaded: the policy is in force.


                    Loading: the component is being fetched or compiled.


                    InvalidSpec: a field is wrong, or the name is taken.


                    Forbidden: the policy asks for more than the settings allow, or its server refers to one that may
                    not be reached.


                    Unavailable: the component cannot be fetched, or the scheduler may not list and watch one of
                    spec.kinds. It is tried again after 1 to 60 s.


                    Unverified: a digest or signature is missing or wrong. It is tried again likewise.


                    InvalidComponent: the bytes are not a component that implements the contract, or its ConfigMaps do
                    not unpack.


                    TooCostly: compiling took over 1.5 GiB, or more than the scheduler's memory limit leaves, or over
                    120 s of CPU time (for a tenant, maxCompileSeconds).


                    ValidationFailed: the plugin refused its arguments, needs a kind that spec.kinds lacks, or did not
                    start.


                    FailedTrial: the version failed for a recent pod for which the last good version does not.


                    OverBudget: the first version needs more than its budget on this cluster.


                    NotConfined: the kernel cannot confine a tenant's worker.


                    Degraded is True for one of these reasons, and otherwise has the reason NoFailures:


                    Failing or CandidateFailing: calls fail. It ends once one succeeds and 30 s have passed without a
                    failure.


                    BrokenPromise: the version has falsely promised independent rows.


                    OverBudget: the first version's trial found no budget enough, as with a loop. It ends after ten
                    minutes.


                    HoldingPods is True, with the reason NotLoaded, while pods wait for the policy to load, and
                    otherwise has the reason NotHolding. Degraded and HoldingPods come with a warning event, which for a
                    cluster policy is in the namespace default.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                inForce:
                  description: The version that runs. After a bad update it is the last good one.
                  type: object
                  properties:
                    digest: {description: The digest of the component., type: string}
                    generation: {description: The generation of the spec., type: integer, format: int64}
                    hooks:
                      description: The functions that the component exports.
                      type: array
                      items: {type: string}
                    spec:
                      description: Its spec as JSON, where the object's own has changed or names a tag.
                      type: string
                lastEnforced:
                  description: The last version that was enforced. It stays when no version can be loaded any more.
                  type: object
                  properties:
                    digest: {type: string}
                    generation: {type: integer, format: int64}
                    hooks:
                      type: array
                      items: {type: string}
                history:
                  description: The last five versions that were in force, newest first.
                  type: array
                  items:
                    type: object
                    properties:
                      revision: {description: Stands for the spec and the component together., type: string}
                      digest: {type: string}
                      generation: {description: The generation that put it in force., type: integer, format: int64}
                      since: {type: string, format: date-time}
                      reference:
                        description: What `wasched plugin pull` takes, until a ConfigMap's key is overwritten.
                        type: string
                      spec: {description: As JSON. Only the newest keeps one of over 16 KiB., type: string}
                failedTrial:
                  description: The version that was refused in its trial, and stays refused through restarts.
                  type: object
                  properties:
                    revision: {type: string}
                    why: {type: string}
                lastGoodProblem:
                  description: Why the version in force is not kept in a ConfigMap of the scheduler's namespace.
                  type: string
                exemptNamespaces:
                  description: The namespaces whose pods do not wait for it, because it has never been in force.
                  type: array
                  items: {type: string}
                failures:
                  description: >-
                    The calls to the version in force that failed or found it resting, with the last five pods.
                  type: object
                  properties:
                    count: {type: integer, format: int64}
                    skippedPods: {description: The pods that were placed without it., type: integer, format: int64}
                    samples:
                      type: array
                      items:
                        type: object
                        properties:
                          pod: {type: string}
                          time: {type: string, format: date-time}
                          hook: {type: string}
                          message: {type: string}
                refusals:
                  description: >-
                    For a SchedulingPolicy, the pods that fitted nowhere while the version in force rejected nodes for
                    them, with the last five. A node counts for the first policy that rejects it, and tenants' policies
                    run last.
                  type: object
                  properties:
                    count:
                      description: >-
                        A pod counts again if it is refused for other reasons, or after 1,024 other refusals.
                      type: integer
                      format: int64
                    samples:
                      type: array
                      items:
                        type: object
                        properties:
                          pod: {type: string}
                          time: {type: string, format: date-time}
                          nodes: {description: How many nodes it was the first to reject., type: integer}
                          reasons:
                            description: >-
                              The five commonest reasons, cut at 200 bytes, each with its number of nodes.
                            type: array
                            items:
                              type: object
                              properties:
                                reason: {type: string}
                                nodes: {type: integer}
                          omittedReasons: {description: How many more reasons it gave., type: integer}
                extenderRefusals:
                  description: >-
                    As refusals, for the pods that kube-scheduler has asked the extender about. The extender needs the
                    right to patch schedulingpolicies/status, which the chart gives it.
                  type: object
                  properties:
                    count:
                      description: >-
                        A pod counts again if it is refused for other reasons, or after 1,024 other refusals.
                      type: integer
                      format: int64
                    samples:
                      type: array
                      items:
                        type: object
                        properties:
                          pod: {type: string}
                          time: {type: string, format: date-time}
                          nodes: {description: How many nodes it was the first to reject., type: integer}
                          reasons:
                            description: >-
                              The five commonest reasons, cut at 200 bytes, each with its number of nodes.
                            type: array
                            items:
                              type: object
                              properties:
                                reason: {type: string}
                                nodes: {type: integer}
                          omittedReasons: {description: How many more reasons it gave., type: integer}
                shadow:
                  description: >-
                    In Shadow mode, the placements for which the policy would have rejected the node or ranked another
                    above it, with the last five.
                  type: object
                  properties:
                    count: {type: integer, format: int64}
                    total: {description: How many placements it was compared with., type: integer, format: int64}
                    samples:
                      type: array
                      items:
                        type: object
                        properties:
                          pod: {type: string}
                          time: {type: string, format: date-time}
                          node: {description: Where the pod went. Absent if it stayed pending., type: string}
                          instead:
                            description: Where it would have gone. Absent if it would have stayed pending.
                            type: string
                          reasons:
                            description: Why the policy would have rejected the node, if it would.
                            type: array
                            items: {type: string}
                candidate:
                  description: The candidate that runs, and what it has done.
                  type: object
                  properties:
                    revision: {type: string}
                    digest: {type: string}
                    reference: {type: string}
                    percent: {description: The share of workloads that it decides for., type: integer}
                    decisions: {description: How many decisions it took part in., type: integer, format: int64}
                    shadow:
                      description: The other decisions that it would have changed, in the form of status.shadow.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    failures:
                      description: Its calls that failed, in the form of status.failures.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    refusals:
                      description: In the form of status.refusals.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
