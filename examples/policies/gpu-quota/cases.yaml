args: {limit: 4}
nodes:
  gpu-1: {allocatable: {nvidia.com/gpu: 8}}
  gpu-2: {allocatable: {nvidia.com/gpu: 8}}
cluster:
  - apiVersion: v1
    kind: Pod
    metadata: {name: training, namespace: research}
    spec:
      nodeName: gpu-2
      containers: [{name: main, image: image, resources: {limits: {nvidia.com/gpu: 3}}}]

cases:
  - name: a pod that reaches the limit exactly is placed
    pod:
      metadata: {namespace: research}
      spec: &one-gpu
        containers: [{name: main, image: image, resources: {limits: {nvidia.com/gpu: 1}}}]
    expect: {placed: {pod: gpu-1}}

  - name: a pod that would pass the limit is refused
    pod:
      metadata: {namespace: research}
      spec: &two-gpus
        containers: [{name: main, image: image, resources: {limits: {nvidia.com/gpu: 2}}}]
    expect: {podRejected: the namespace's GPU quota is used up}

  - name: a pod without GPUs is placed even if its namespace is over the limit
    args: {limit: 1}
    pod: {metadata: {namespace: research}}
    expect: {placed: {pod: gpu-1}}

  - name: a burst stops at the limit, whatever other namespaces use
    pod: {spec: *two-gpus}
    replicas: 3
    expect:
      placed: {pod-1: gpu-1, pod-2: gpu-1}
      podRejected: the namespace's GPU quota is used up

  - name: a tenant can hold itself to it
    tenant: true
    pod: {metadata: {namespace: research}, spec: *one-gpu}
    replicas: 2
    expect:
      placed: {pod-1: gpu-1}
      podRejected: the namespace's GPU quota is used up

  - name: the limit is required
    args: {}
    expect: {error: limit}
