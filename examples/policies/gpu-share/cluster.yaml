# Two nodes with two GPUs each, and pods that ask for 3.8 GPUs between them.
---
apiVersion: v1
kind: Node
metadata: {name: gpu-a}
status:
  allocatable: {cpu: 32, memory: 128Gi, pods: 110, example.com/gpu-milli: 2000}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-b}
status:
  allocatable: {cpu: 32, memory: 128Gi, pods: 110, example.com/gpu-milli: 2000}
---
apiVersion: batch/v1
kind: Job
metadata: {name: infer}
spec:
  parallelism: 6
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/infer:1
          resources:
            limits: {cpu: 2, example.com/gpu-milli: 300}
---
apiVersion: v1
kind: Pod
metadata: {name: train}
spec:
  containers:
    - name: main
      image: example.com/train:1
      resources:
        limits: {cpu: 16, example.com/gpu-milli: 2000}
