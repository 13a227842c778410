"""What the benchmarks and the conformance recorder share: a control plane, its client, and manifests."""
