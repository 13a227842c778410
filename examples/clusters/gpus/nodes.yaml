# `gpu-a` has one GPU of 80Gi and one of 24Gi, and `gpu-b` two of 24Gi. In a cluster, their driver publishes the slices.
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels: {kubernetes.io/hostname: gpu-a}
status:
  allocatable: {cpu: 32, memory: 256Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b
  labels: {kubernetes.io/hostname: gpu-b}
status:
  allocatable: {cpu: 16, memory: 128Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
    - cel: {expression: device.driver == 'gpu.example.com'}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-a}
spec:
  driver: gpu.example.com
  nodeName: gpu-a
  pool: {name: gpu-a, generation: 1, resourceSliceCount: 1}
  devices:
    - name: large-0
      capacity: {memory: {value: 80Gi}}
    - name: small-0
      capacity: {memory: {value: 24Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-b}
spec:
  driver: gpu.example.com
  nodeName: gpu-b
  pool: {name: gpu-b, generation: 1, resourceSliceCount: 1}
  devices:
    - name: small-0
      capacity: {memory: {value: 24Gi}}
    - name: small-1
      capacity: {memory: {value: 24Gi}}
