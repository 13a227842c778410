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

  - name: a rule runs once for each distinct set of the values that it reads
    args: {act: parts}
    nodes: &more-nodes
      d: {labels: {zone: zone-1}, allocatable: {cpu: 8}}
      e: {labels: {zone: zone-1}, allocatable: {cpu: 2}}
      f: {}
      g: {labels: {zone: zone-2}}
      h: {allocatable: {cpu: 16}}
    expect:
      rejected: {a: in zone-1, d: in zone-1, e: in zone-1, b: has pods}
      preemptible: [b]
      details: {a: "8000", d: "8000", e: "2000"}
      # The nodes in each part: a and d, b, c and g, e, f, h.
      log: the rule ran 6 times
      scores: {c: 25, f: 25, g: 25, h: 100}

  - name: a rule that reads all there is to read of a node tells every node apart
    args: {act: apart}
    nodes: *more-nodes
    expect:
      rejected:
        a: a zone-1 frägile a dedicated 8000 0
        b: b - - b - 4000 3000
        c: c zone-2 - c - 4000 0
        d: d zone-1 - d - 8000 0
        e: e zone-1 - e - 2000 0
        f: f - - f - 4000 0
        g: g zone-2 - g - 4000 0
        h: h - - h - 16000 0
      details: {a: "0", b: "1", c: "2", d: "3", e: "4", f: "5", g: "6", h: "7"}

  - name: counts and sums over pods, and reads one object
    args: {act: pods}
    pod:
      metadata: {name: web, labels: {app: web}}
      spec:
        containers: [{name: main, image: image, resources: {requests: {cpu: 250m}}}]
    replicas: 3
    expect:
      placed: {web-1: a, web-2: a, web-3: a}
      # The workload, its replicas in all, in zone-1 and in zone-2, the cpu of app=web and of the namespace, its team.
      log: ReplicaSet.apps/web 2 2 0 500 3500 shop

  - name: derives a value in an instance of its own
    args: {act: derive}
    expect: {podRejected: é of shop}

  - name: a derivation that fails fails its call
    args: {act: derive, text: fail}
    expect: {error: "filter reported an error: nothing to derive"}

  - name: a hook that it omits is not called
    args: {act: scorer}
    expect: {scores: skip}

  - name: a kind that it needs and lacks is refused at load
    args: {act: needy}
    expect: {error: validate needs to read ConfigMap}
