# Two gangs, each of which must stay in one rack. `finetune` needs four GPUs and takes `r1`, the rack that it fills.
# `pretrain` needs eight, and no rack has more than six, so none of its pods is placed and `r2` stays free.
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus, namespace: ml}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.example.com, count: 2}
---
# A plain Job becomes a gang by annotations alone.
apiVersion: batch/v1
kind: Job
metadata: {name: finetune, namespace: ml}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        gang.scheduling.koordinator.sh/name: finetune
        gang.scheduling.koordinator.sh/min-available: "2"
        wasched.io/required-topology: example.com/rack
    spec:
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-gpus}
      containers:
        - name: trainer
          image: registry.example.com/training:1
          resources:
            requests: {cpu: 16, memory: 128Gi}
            claims: [{name: gpus}]
---
# Or its pods name a PodGroup.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: pretrain
  namespace: ml
  annotations: {wasched.io/required-topology: example.com/rack}
spec: {minMember: 4}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain, namespace: ml}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: pretrain}
    spec:
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-gpus}
      containers:
        - name: trainer
          image: registry.example.com/training:1
          resources:
            requests: {cpu: 16, memory: 128Gi}
            claims: [{name: gpus}]
