# The probes are one policy in five languages, which uses all of its SDK and does what the argument `act` says.
nodes:
  a:
    labels: {zone: zone-1}
    annotations: {note: frägile}
    taints: [{key: dedicated, value: batch, effect: NoSchedule}]
    allocatable: {cpu: 8}
  b: {}
  c: {labels: {zone: zone-2}}
cluster:
  - {apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: shop}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: resident}
    spec:
      nodeName: b
      containers: [{name: main, image: image, resources: {requests: {cpu: 3}}}]

cases:
  - name: reads a node and the pod
    args: {act: read}
    pod:
      metadata: {labels: {app: web}, annotations: {owner: ops}}
      spec:
        schedulerName: wasched
        containers: [{name: main, image: image, resources: {requests: {cpu: 250m}}}]
    expect:
      rejected:
        a: a zone-1 frägile a dedicated 8000 0
        b: b - - b - 4000 3000
        c: c zone-2 - c - 4000 0
      preemptible: [b]
      details: {a: web ops wasched 250, b: web ops wasched 250, c: web ops wasched 250}

  - name: a node's reasons keep their order
    args: {act: twice}
    expect:
      rejected: {a: [even, odd], b: [odd, even], c: [even, odd]}

  - name: rejects the pod
    args: {act: veto}
    expect: {podRejected: not today}

  - name: reaches the rest of the contract
    args: {act: raw}
    expect:
      only: [c]
      capacity: {a: 0, b: 1, c: 0}
      log: shop 1536 true false

  - name: filters by taints and room, scores by room, and reserves the best node
    args: {act: fit}
    nodes:
      d: {allocatable: {cpu: 1}}
    pod:
      spec:
        containers: [{name: main, image: image, resources: {requests: {cpu: 1}}}]
    expect:
      rejected: {a: tainted}
      # The share of cpu that is left: (4 - 3 - 1) / 4, (4 - 1) / 4 and (1 - 1) / 1.
      scores: {b: 0, c: 75, d: 0}
      annotations: {example.com/node: c}

  - name: stays out of the ranking
    args: {act: nothing}
    expect: {scores: skip}

  - name: what it prints is its log
    args: {act: print}
    expect: {log: printed by the probe}

  - name: sees the cycle's time
    args: {act: clock}
    now: 2030-01-01T00:00:00Z
    expect: {log: the time is 1893456000}

  - name: arguments arrive whole
    args: {act: echo, text: "\"\\/\t}, é \U0001F600", number: -9007199254740991}
    expect: {podRejected: "\"\\/\\t}, é \U0001F600 -9007199254740991"}

  - name: a score of 300 does not wrap around
    args: {act: overflow}
    expect: {error: "300"}

  - name: reports an error
    args: {act: error}
    expect: {error: "filter reported an error: the probe gave up"}

  - name: refuses its arguments
    args: {act: invalid}
    expect: {error: "validate reported an error: no such act"}

  - name: an endless loop runs out of fuel
    args: {act: loop}
    expect: {error: ran out of fuel}
