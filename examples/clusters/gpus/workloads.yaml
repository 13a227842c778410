# Any GPU serves `inference`, so first fit gives it the large one, and `training` waits. With `packing: Tight` all fit.
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: any-gpu}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.example.com}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-gpu}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            selectors:
              - cel:
                  expression: device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('40Gi'))
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  replicas: 2
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: any-gpu}
      containers:
        - name: server
          image: registry.example.com/inference:1
          resources:
            requests: {cpu: 2, memory: 16Gi}
            claims: [{name: gpu}]
---
apiVersion: v1
kind: Pod
metadata: {name: training}
spec:
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: large-gpu}
  containers:
    - name: trainer
      image: registry.example.com/training:1
      resources:
        requests: {cpu: 8, memory: 64Gi}
        claims: [{name: gpu}]
