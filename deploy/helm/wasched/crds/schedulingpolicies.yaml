# The schema catches slips when an object is applied. The scheduler checks the rest, and answers in the status.
# Keep `versions` the same as in clusterschedulingpolicies.yaml; a test compares them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicies.wasched.io
spec:
  group: wasched.io
  scope: Namespaced
  names:
    kind: SchedulingPolicy
    plural: schedulingpolicies
    singular: schedulingpolicy
    shortNames: [schedpol]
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
            administrator's. A SchedulingPolicy is for the pods of its own namespace, within the administrator's
            limits.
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
              description: Which component runs, with what arguments, and for which pods.
              type: object
              required: [source]
              properties:
                source:
                  description: >-
                    Where the component is: builtin://cel, oci://HOST/REPOSITORY@sha256:...,
                    configmap://[NAMESPACE/]NAME/KEY, an https URL, or an absolute path in the scheduler's container.
                    A SchedulingPolicy may use a built-in plugin, a ConfigMap of its namespace, or a digest in a
                    registry that the administrator lists.
                  type: string
                  minLength: 1
                  maxLength: 2048
                digest:
                  description: The digest that the component's own bytes must have. An https source needs one.
                  type: string
                  pattern: ^sha256:[0-9a-f]{64}$
                pullSecret:
                  description: >-
                    For an oci:// source, a Secret of type kubernetes.io/dockerconfigjson: NAME in a
                    SchedulingPolicy, and NAMESPACE/NAME in a ClusterSchedulingPolicy.
                  type: string
                  maxLength: 317
                args:
                  description: The component's arguments, at most 256 KiB as JSON.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                podSelector:
                  description: The pods that the policy runs for. If it is absent or empty, all of them.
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
                  description: What its scores, which run from 0 to 100, are multiplied by.
                  type: integer
                  minimum: 1
                  maximum: 100000
                  default: 1
                mode:
                  description: In Shadow mode it runs and changes nothing, and the status says what it would have changed.
                  type: string
                  enum: [Enforce, Shadow]
                  default: Enforce
                failurePolicy:
                  description: >-
                    When the policy fails on a pod or cannot be loaded, Fail keeps the pod pending and Ignore goes
                    on without the policy. If it is absent, only a failure to score is ignored.
                  type: string
                  enum: [Fail, Ignore]
                kinds:
                  description: Further kinds of object that it may read, as Kind or Kind.group. Never Secret.
                  type: array
                  maxItems: 64
                  items: {type: string, maxLength: 317}
                budget:
                  description: What one call may use.
                  type: object
                  properties:
                    fuel:
                      description: About one unit for each wasm instruction or copied byte, as a quantity such as 20M.
                      x-kubernetes-int-or-string: true
                    memory:
                      description: Bytes of memory, as a quantity such as 64Mi.
                      x-kubernetes-int-or-string: true
                candidate:
                  description: >-
                    The next version. It decides for its percent of workloads, and is compared with the stable version
                    for the rest. Fields that are left out are the policy's own.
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
                    percent: {type: integer, minimum: 0, maximum: 100, default: 0}
            status:
              description: What the scheduler has made of the policy.
              type: object
              properties:
                observedGeneration:
                  description: The generation that the conditions are about.
                  type: integer
                  format: int64
                conditions:
                  description: >-
                    Ready is True when the spec as it stands is in force, and otherwise says why not. Degraded is True
                    while calls to it fail. HoldingPods is True while pods wait for it to be loaded.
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
                      generation: {description: The one with which it came into force., type: integer, format: int64}
                      since: {type: string, format: date-time}
                      reference: {description: What `wasched plugin pull` takes to get the component., type: string}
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
                  description: The calls to the version in force that failed or found it resting, and the latest few.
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
                    them, and the latest few.
                  type: object
                  properties:
                    count:
                      description: A pod counts again if it is refused for other reasons.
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
                            description: The commonest reasons, each with its number of nodes.
                            type: array
                            items:
                              type: object
                              properties:
                                reason: {type: string}
                                nodes: {type: integer}
                          omittedReasons: {description: How many more reasons it gave., type: integer}
                extenderRefusals:
                  description: The same for the pods that kube-scheduler has asked the extender about.
                  type: object
                  properties:
                    count:
                      description: A pod counts again if it is refused for other reasons.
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
                            description: The commonest reasons, each with its number of nodes.
                            type: array
                            items:
                              type: object
                              properties:
                                reason: {type: string}
                                nodes: {type: integer}
                          omittedReasons: {description: How many more reasons it gave., type: integer}
                shadow:
                  description: In Shadow mode, the placements that it would have changed, and the latest few.
                  type: object
                  properties:
                    count: {type: integer, format: int64}
                    total: {description: All that it was compared with., type: integer, format: int64}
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
                    decisions: {description: How many it took part in., type: integer, format: int64}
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
