args: {max: 2}
nodes:
  spot-1: {labels: {example.com/capacity: spot}}
  spot-2: {labels: {example.com/capacity: spot}}
  steady-1: {labels: {example.com/capacity: on-demand}}
  steady-2: {labels: {example.com/capacity: on-demand}}
  unlabelled-1: {}

cases:
  - name: a workload's first replica may go anywhere
    expect: {placed: {pod: spot-1}}

  - name: in a burst, the replicas beyond the cap go elsewhere
    replicas: 4
    expect:
      placed: {pod-1: spot-1, pod-2: spot-1, pod-3: steady-1, pod-4: steady-1}
      rejected: &spot-nodes
        spot-1: node(s) were spot, and the workload is at its cap
        spot-2: node(s) were spot, and the workload is at its cap

  - name: other workloads do not count
    pods: [{}, {}, {}]
    expect: {placed: {pod-1: spot-1, pod-2: spot-1, pod-3: spot-1}}

  - name: during a rollout, the old and the new ReplicaSet count together
    tenant: true
    pods:
      - &old
        metadata:
          labels: {pod-template-hash: old}
          ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-old, uid: a, controller: true}]
      - *old
      - metadata:
          labels: {pod-template-hash: new}
          ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-new, uid: b, controller: true}]
    expect:
      placed: {pod-1: spot-1, pod-2: spot-1, pod-3: steady-1}
      rejected: *spot-nodes

  - name: a cap of 0 keeps a workload off spot nodes
    args: {max: 0}
    expect: {rejected: *spot-nodes}

  - name: the cap is required
    args: {}
    expect: {error: max}
