# Rack `r1` has two nodes and rack `r2` three. Each node has two GPUs, which their driver publishes in a slice.
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
    - cel: {expression: device.driver == 'gpu.example.com'}
---
apiVersion: v1
kind: Node
metadata:
  name: r1-a
  labels: {kubernetes.io/hostname: r1-a, example.com/rack: r1}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: r1-a}
spec:
  driver: gpu.example.com
  nodeName: r1-a
  pool: {name: r1-a, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: v1
kind: Node
metadata:
  name: r1-b
  labels: {kubernetes.io/hostname: r1-b, example.com/rack: r1}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: r1-b}
spec:
  driver: gpu.example.com
  nodeName: r1-b
  pool: {name: r1-b, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: v1
kind: Node
metadata:
  name: r2-a
  labels: {kubernetes.io/hostname: r2-a, example.com/rack: r2}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: r2-a}
spec:
  driver: gpu.example.com
  nodeName: r2-a
  pool: {name: r2-a, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: v1
kind: Node
metadata:
  name: r2-b
  labels: {kubernetes.io/hostname: r2-b, example.com/rack: r2}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: r2-b}
spec:
  driver: gpu.example.com
  nodeName: r2-b
  pool: {name: r2-b, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: v1
kind: Node
metadata:
  name: r2-c
  labels: {kubernetes.io/hostname: r2-c, example.com/rack: r2}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: r2-c}
spec:
  driver: gpu.example.com
  nodeName: r2-c
  pool: {name: r2-c, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
