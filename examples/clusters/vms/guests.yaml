# Two databases that must not share a host, a guest with the GPU, and four workstations for three addresses.
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
      annotations:
        wasched.io/hypervisor: kvm
        wasched.io/vcpus: "16"
        wasched.io/memory: 32Gi
        wasched.io/groups: db
        wasched.io/group-relations: db=exclude
        wasched.io/disks: '[{"size": "40Gi"}, {"size": "1Ti", "backend": "rbd"}]'
        k8s.v1.cni.cncf.io/networks: infra/office
    spec:
      containers:
        - {name: launcher, image: example.com/launcher:1}
---
apiVersion: v1
kind: Pod
metadata:
  name: render
  annotations:
    wasched.io/hypervisor: kvm
    wasched.io/vcpus: "8"
    wasched.io/memory: 16Gi
    wasched.io/disks: '[{"size": "100Gi"}]'
    wasched.io/nics: "[{}]"
    wasched.io/device-requests: '[{"type": "GPU"}]'
spec:
  containers:
    - {name: launcher, image: example.com/launcher:1}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: workstation}
spec:
  replicas: 4
  serviceName: workstation
  selector:
    matchLabels: {app: workstation}
  template:
    metadata:
      labels: {app: workstation}
      annotations:
        wasched.io/hypervisor: kvm
        wasched.io/vcpus: "4"
        wasched.io/memory: 8Gi
        wasched.io/disks: '[{"size": "80Gi"}]'
        wasched.io/nics: "[{}]"
    spec:
      containers:
        - {name: launcher, image: example.com/launcher:1}
