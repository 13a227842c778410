# Puts the component to use: `wasched schedule -f cluster.yaml -f policy.yaml`.
apiVersion: wasched.io/v1alpha1
kind: ClusterSchedulingPolicy
metadata:
  name: prefer-label
spec:
  source: policy.wasm
  args: {label: example.com/capacity, value: spot}
  weight: 2
