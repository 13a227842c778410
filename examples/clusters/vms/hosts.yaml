# Four KVM hosts on one network of six addresses. host-c has a GPU to pass through, and host-d is down.
---
apiVersion: v1
kind: Node
metadata:
  name: host-a
  labels: {kubernetes.io/hostname: host-a, wasched.io/hypervisor: kvm}
  annotations:
    wasched.io/cpu-overcommit: "4"
    wasched.io/networks: |
      [{"name": "infra/office", "addresses": 6, "shared": true}]
    wasched.io/storages: |
      [{"name": "nvme0", "capacity": "500Gi"}, {"name": "nvme1", "capacity": "500Gi"},
       {"name": "ceph", "backend": "rbd", "capacity": "10Ti", "shared": true}]
status:
  allocatable: {cpu: 16, memory: 128Gi, pods: 110}
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Node
metadata:
  name: host-b
  labels: {kubernetes.io/hostname: host-b, wasched.io/hypervisor: kvm}
  annotations:
    wasched.io/cpu-overcommit: "4"
    wasched.io/networks: |
      [{"name": "infra/office", "addresses": 6, "shared": true}]
    wasched.io/storages: |
      [{"name": "nvme0", "capacity": "500Gi"}, {"name": "nvme1", "capacity": "500Gi"},
       {"name": "ceph", "backend": "rbd", "capacity": "10Ti", "shared": true}]
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Node
metadata:
  name: host-c
  labels: {kubernetes.io/hostname: host-c, wasched.io/hypervisor: kvm}
  annotations:
    wasched.io/cpu-overcommit: "4"
    wasched.io/networks: |
      [{"name": "infra/office", "addresses": 6, "shared": true}]
    wasched.io/storages: |
      [{"name": "nvme0", "capacity": "500Gi"}, {"name": "nvme1", "capacity": "500Gi"},
       {"name": "ceph", "backend": "rbd", "capacity": "10Ti", "shared": true}]
    wasched.io/devices: |
      [{"id": "0000:3b:00.0", "type": "GPU", "vendor": "NVIDIA", "model": "T4"}]
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Node
metadata:
  name: host-d
  labels: {kubernetes.io/hostname: host-d, wasched.io/hypervisor: kvm}
  annotations:
    wasched.io/cpu-overcommit: "4"
    wasched.io/networks: |
      [{"name": "infra/office", "addresses": 6, "shared": true}]
    wasched.io/storages: |
      [{"name": "nvme0", "capacity": "500Gi"}, {"name": "nvme1", "capacity": "500Gi"},
       {"name": "ceph", "backend": "rbd", "capacity": "10Ti", "shared": true}]
status:
  allocatable: {cpu: 32, memory: 256Gi, pods: 110}
  conditions:
    - {type: Ready, status: "Unknown"}
