# Each node publishes the free space and the size of its volume group `lvm-ssd` as labels. `web` has no such group.
---
apiVersion: v1
kind: Node
metadata:
  name: db-a
  labels: {kubernetes.io/hostname: db-a, lvm-ssd: 500Gi, total/lvm-ssd: 500Gi}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: db-b
  labels: {kubernetes.io/hostname: db-b, lvm-ssd: 300Gi, total/lvm-ssd: 500Gi}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: db-c
  labels: {kubernetes.io/hostname: db-c, lvm-ssd: 210Gi, total/lvm-ssd: 250Gi}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: web
  labels: {kubernetes.io/hostname: web}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
