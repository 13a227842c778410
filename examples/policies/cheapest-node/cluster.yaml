# Two nodes with their prices, and a pod that would go to the larger one if no policy said otherwise.
apiVersion: v1
kind: Node
metadata:
  name: large-1
  labels: {node.kubernetes.io/instance-type: large}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: small-1
  labels: {node.kubernetes.io/instance-type: small}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: node-prices
  namespace: kube-system
data: {small: "0.10", large: "0.80"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: main, image: example.com/web, resources: {requests: {cpu: 1, memory: 2Gi}}}
