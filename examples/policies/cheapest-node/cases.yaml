kinds: [ConfigMap]
nodes:
  large-1: {labels: {node.kubernetes.io/instance-type: large}}
  large-2: {labels: {node.kubernetes.io/instance-type: large}}
  medium-1: {labels: {node.kubernetes.io/instance-type: medium}}
  small-1: {labels: {node.kubernetes.io/instance-type: small}}
  unlabelled-1: {}

cases:
  - name: the cheapest node scores 100, and one at twice the price 50
    cluster:
      - &prices
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: node-prices, namespace: kube-system}
        data: {small: "0.10", medium: "0.20", large: "0.80", tiny: "0.01"}
    expect:
      scores: {small-1: 100, medium-1: 50, large-1: 12, large-2: 12, unlabelled-1: 0}
      placed: {pod: small-1}

  - name: a node whose price is missing or is no number comes last
    cluster:
      - {<<: *prices, data: {small: cheap, large: "0.80"}}
    expect:
      scores: {small-1: 0, medium-1: 0, large-1: 100, large-2: 100, unlabelled-1: 0}

  - name: a free node is the cheapest
    cluster:
      - {<<: *prices, data: {small: "0.10", large: "0"}}
    expect:
      scores: {small-1: 1, medium-1: 0, large-1: 100, large-2: 100, unlabelled-1: 0}

  - name: without the table no node is preferred
    expect:
      scores: {small-1: 0, medium-1: 0, large-1: 0, large-2: 0, unlabelled-1: 0}
---
cases:
  - name: a policy that may not read ConfigMaps is refused when it is loaded
    expect: {error: needs to read ConfigMap}
