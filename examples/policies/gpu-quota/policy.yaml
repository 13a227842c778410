# Puts the component to use: `wasched schedule -f cluster.yaml -f policy.yaml`.
apiVersion: wasched.io/v1alpha1
kind: ClusterSchedulingPolicy
metadata:
  name: gpu-quota
spec:
  source: policy.wasm
  args: {limit: 4}
