# Eight GPUs, and three replicas that want two each.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
status:
  allocatable: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: training
spec:
  replicas: 3
  selector: {matchLabels: {app: training}}
  template:
    metadata: {labels: {app: training}}
    spec:
      containers:
        - {name: main, image: example.com/training, resources: {limits: {nvidia.com/gpu: 2}}}
