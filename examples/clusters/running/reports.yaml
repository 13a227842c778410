# Waiting for room: five pods that each need most of a node, and one that no node here is large enough for.
apiVersion: batch/v1
kind: Job
metadata: {name: reports, namespace: shop}
spec:
  parallelism: 5
  template:
    spec:
      restartPolicy: Never
      containers: [{name: report, image: registry.example.com/shop/report:1, resources: {requests: {cpu: 3}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: yearly-report, namespace: shop}
spec:
  restartPolicy: Never
  containers: [{name: report, image: registry.example.com/shop/report:1, resources: {requests: {cpu: 4}}}]
