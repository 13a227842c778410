# Two zones, each with an on-demand and a spot node, and an agent that takes half a core of every node.
---
apiVersion: v1
kind: Node
metadata:
  name: a-1
  labels: {kubernetes.io/hostname: a-1, topology.kubernetes.io/zone: eu-1a, example.com/capacity: on-demand}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: a-2
  labels: {kubernetes.io/hostname: a-2, topology.kubernetes.io/zone: eu-1a, example.com/capacity: spot}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: b-1
  labels: {kubernetes.io/hostname: b-1, topology.kubernetes.io/zone: eu-1b, example.com/capacity: on-demand}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: b-2
  labels: {kubernetes.io/hostname: b-2, topology.kubernetes.io/zone: eu-1b, example.com/capacity: spot}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: PodList
items:
  - metadata: &agent
      name: agent-a-1
      namespace: kube-system
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent, controller: true}]
    spec: &agent-spec
      nodeName: a-1
      containers: [{name: agent, image: registry.example.com/agent:3, resources: {requests: {cpu: 500m}}}]
  - {metadata: {<<: *agent, name: agent-a-2}, spec: {<<: *agent-spec, nodeName: a-2}}
  - {metadata: {<<: *agent, name: agent-b-1}, spec: {<<: *agent-spec, nodeName: b-1}}
  - {metadata: {<<: *agent, name: agent-b-2}, spec: {<<: *agent-spec, nodeName: b-2}}
