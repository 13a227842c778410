# Four replicas that would all go to the larger, spot node if no policy said otherwise.
apiVersion: v1
kind: Node
metadata:
  name: on-demand-1
  labels: {example.com/capacity: on-demand}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {example.com/capacity: spot}
status:
  allocatable: {cpu: 64, memory: 256Gi, pods: 110}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: main, image: example.com/web, resources: {requests: {cpu: 1, memory: 2Gi}}}
