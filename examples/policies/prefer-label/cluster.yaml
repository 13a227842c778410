# Two nodes, and two pods that would go to the larger one if no policy said otherwise.
apiVersion: v1
kind: Node
metadata:
  name: on-demand-1
  labels: {example.com/capacity: on-demand}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {example.com/capacity: spot}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {tier: web}
spec:
  containers:
    - {name: main, image: example.com/web, resources: {requests: {cpu: 1, memory: 2Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: db
  labels: {tier: critical}
spec:
  containers:
    - {name: main, image: example.com/db, resources: {requests: {cpu: 1, memory: 2Gi}}}
