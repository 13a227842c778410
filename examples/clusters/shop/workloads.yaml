# The shop front: one replica in each zone.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: registry.example.com/shop/web:2.4
          resources:
            requests: {cpu: 1, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
        - name: cart
          image: registry.example.com/shop/cart:1.9
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
# Two database servers, on the nodes that are kept for them and never on the same one.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      priorityClassName: database
      nodeSelector: {example.com/pool: database}
      tolerations:
        - {key: example.com/pool, value: database, effect: NoSchedule}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: postgres}
      containers:
        - name: postgres
          image: postgres:17
          resources:
            requests: {cpu: 4, memory: 32Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
---
# This one stays pending: it asks for the GPU, but does not tolerate the GPU node's taint.
apiVersion: v1
kind: Pod
metadata: {name: recommender, namespace: shop}
spec:
  containers:
    - name: model
      image: registry.example.com/shop/recommender:0.7
      resources:
        limits: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 1}
