# Each replica needs 220Gi of one volume group. Three fit; the fourth waits, although no label has changed yet.
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lvm-ssd}
provisioner: example.com/lvm
volumeBindingMode: WaitForFirstConsumer
parameters: {vgName: lvm-ssd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  replicas: 4
  podManagementPolicy: Parallel
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      containers:
        - name: postgres
          image: postgres:17
          resources:
            requests: {cpu: 2, memory: 8Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: wal, mountPath: /var/lib/postgresql/wal}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: lvm-ssd
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
    - metadata: {name: wal}
      spec:
        storageClassName: lvm-ssd
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
