# What `wasched plugin test` runs. Each case calls the policy alone, without the built-in plugins.
nodes:
  on-demand-1: {labels: {example.com/capacity: on-demand}}
  spot-1: {labels: {example.com/capacity: spot}}
  spot-2: {labels: {example.com/capacity: spot}}
  unlabelled-1: {}

cases:
  - name: nodes with the label's value score 100, and the others 0
    args: {label: example.com/capacity, value: spot}
    expect:
      scores: {on-demand-1: 0, spot-1: 100, spot-2: 100, unlabelled-1: 0}

  - name: a required label rejects the other nodes
    args: {label: example.com/capacity, value: spot, required: true}
    expect:
      rejected:
        on-demand-1: node(s) didn't have the required label
        unlabelled-1: node(s) didn't have the required label
      scores: {spot-1: 100, spot-2: 100}

  - name: an empty value is not the same as no label
    args: {label: example.com/capacity, value: ""}
    nodes:
      blank-1: {labels: {example.com/capacity: ""}}
    expect:
      scores: {blank-1: 100, on-demand-1: 0, spot-1: 0, spot-2: 0, unlabelled-1: 0}

  - name: a missing argument is refused
    args: {label: example.com/capacity}
    expect: {error: value}

  - name: a misspelt argument is refused
    args: {label: example.com/capacity, value: spot, requierd: true}
    expect: {error: requierd}

  - name: an argument of the wrong type is refused
    args: {label: example.com/capacity, value: spot, required: "no"}
    expect: {error: required}
