# Four general nodes in three zones, two nodes kept for databases, and one with a GPU.
---
apiVersion: v1
kind: Node
metadata:
  name: general-a
  labels:
    kubernetes.io/hostname: general-a
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: eu-1a
    example.com/pool: general
status:
  allocatable: {cpu: 3920m, memory: 15Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-b
  labels:
    kubernetes.io/hostname: general-b
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: eu-1b
    example.com/pool: general
status:
  allocatable: {cpu: 3920m, memory: 15Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-c
  labels:
    kubernetes.io/hostname: general-c
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: eu-1c
    example.com/pool: general
status:
  allocatable: {cpu: 7910m, memory: 15Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general-d
  labels:
    kubernetes.io/hostname: general-d
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: eu-1a
    example.com/pool: general
status:
  allocatable: {cpu: 3920m, memory: 15Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: db-a
  labels:
    kubernetes.io/hostname: db-a
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: eu-1a
    example.com/pool: database
spec:
  taints:
    - {key: example.com/pool, value: database, effect: NoSchedule}
status:
  allocatable: {cpu: 7910m, memory: 62Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: db-b
  labels:
    kubernetes.io/hostname: db-b
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: eu-1b
    example.com/pool: database
spec:
  taints:
    - {key: example.com/pool, value: database, effect: NoSchedule}
status:
  allocatable: {cpu: 7910m, memory: 62Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-a
  labels:
    kubernetes.io/hostname: gpu-a
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: eu-1a
    example.com/pool: gpu
spec:
  taints:
    - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
status:
  allocatable: {cpu: 7910m, memory: 30Gi, pods: 110, nvidia.com/gpu: 1}
