# Puts the component to use: `wasched schedule -f cluster.yaml -f policy.yaml`.
apiVersion: wasched.io/v1alpha1
kind: ClusterSchedulingPolicy
metadata:
  name: cheapest-node
spec:
  source: policy.wasm
  kinds: [ConfigMap]
  weight: 2
