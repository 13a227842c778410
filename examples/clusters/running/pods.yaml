# What runs: four replicas of the shop front, a database on a local disk, and a pod that someone started by hand.
apiVersion: v1
kind: PodList
items:
  - metadata: &web
      name: web-7d4b9-1
      namespace: shop
      labels: {app: web, pod-template-hash: 7d4b9}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d4b9, uid: web, controller: true}]
    spec: &web-spec
      nodeName: a-1
      containers: [{name: web, image: registry.example.com/shop/web:2.4, resources: {requests: {cpu: 1}}}]
  - {metadata: {<<: *web, name: web-7d4b9-2}, spec: {<<: *web-spec, nodeName: a-2}}
  - {metadata: {<<: *web, name: web-7d4b9-3}, spec: {<<: *web-spec, nodeName: b-1}}
  - {metadata: {<<: *web, name: web-7d4b9-4}, spec: {<<: *web-spec, nodeName: b-2}}
  - metadata:
      name: postgres-0
      namespace: shop
      labels: {app: postgres}
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: postgres, uid: postgres, controller: true}]
    spec:
      nodeName: a-1
      containers: [{name: postgres, image: postgres:17, resources: {requests: {cpu: 1}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data-postgres-0}}]
  - metadata: {name: debug, namespace: shop}
    spec:
      nodeName: a-2
      containers: [{name: shell, image: busybox}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-a-1}
spec:
  capacity: {storage: 200Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a-1]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-postgres-0, namespace: shop}
spec:
  volumeName: disk-a-1
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 200Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: postgres, namespace: shop}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: postgres}}
