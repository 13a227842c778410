# What the probes in Go and C are held to besides ../cases.yaml. There are too many nodes for a rule to run for each.
kinds: [ConfigMap]
nodes:
  a: {annotations: {example.com/note: one}, allocatable: {cpu: 8}}
  b: {labels: {zone: "8"}, taints: [{key: dedicated, effect: NoSchedule}]}
  c: {}
  d: {annotations: {example.com/note: one}}
  e: {allocatable: {cpu: 2}}
  f: {}
cluster:
  - apiVersion: v1
    kind: Pod
    metadata: {name: resident, labels: {app: db, tier: critical}}
    spec:
      nodeName: f
      containers: [{name: main, image: image, resources: {requests: {cpu: 3}}}]
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: sizes, annotations: {example.com/a~b: noted}}
    data: {small: 1.5Ki}

cases:
  - name: an annotation alone tells nodes apart
    args: {act: column, text: annotation}
    expect: {rejected: {a: one, d: one}}

  - name: a field alone tells nodes apart
    args: {act: column, text: field}
    expect: {rejected: {b: "8"}}

  - name: a field as JSON alone tells nodes apart
    args: {act: column, text: json}
    expect: {rejected: {b: '"8"'}}

  - name: taints alone tell nodes apart
    args: {act: column, text: taints}
    expect: {rejected: {b: dedicated}}

  - name: requests alone tell nodes apart
    args: {act: column, text: requested}
    expect: {rejected: {f: requested}}

  - name: each set of pods tells nodes apart
    args: {act: column, text: count}
    expect: {rejected: {f: counted}}

  - name: the name alone tells nodes apart
    args: {act: column, text: name}
    expect: {rejected: {a: a, b: b, c: c, d: d, e: e, f: f}}

  - name: the row alone tells nodes apart
    args: {act: column, text: row}
    expect: {rejected: {c: third}}

  - name: a node's reasons keep their order across rules and loops
    args: {act: mixed, text: annotation}
    expect: {rejected: {a: [before, one, after], d: one}}

  - name: a node that is read after its rule fails the call
    args: {act: escape}
    expect: {error: crashed, log: after the rule had returned}

  - name: reversed scores are right where a hundred times the result overflows
    args: {act: reversed}
    # 100 - 100 * cpu / 8, with the cpu in units of 2^-50 millicores.
    expect: {scores: {a: 0, b: 50, c: 50, d: 50, e: 75, f: 50}}

  - name: reads an object in every way
    args: {act: object}
    expect: {podRejected: 'true false 1.5Ki 1536 noted "sizes"'}

  - name: running out of fuel names the function
    args: {act: loop}
    expect: {error: spin}
---
nodes:
  a: {}
cases:
  - name: a node that is read after its rule fails the call in a small batch too
    args: {act: escape}
    expect: {error: crashed, log: after the rule had returned}
---
# Scores are converted eight at a time, and then one at a time.
nodes: {a: {}, b: {}, c: {}, d: {}, e: {}, f: {}, g: {}, h: {}, i: {}}
cases:
  - name: each row gets its own score
    args: {act: numbered, number: 100}
    expect: {scores: {a: 0, b: 1, c: 2, d: 3, e: 4, f: 100, g: 6, h: 7, i: 8}}

  - name: a score just over 100 is refused
    args: {act: numbered, number: 101}
    expect: {error: score 101 for row 5}

  - name: a negative score is refused
    args: {act: numbered, number: -1}
    expect: {error: score -1 for row 5}

  - name: a score of 2^32 does not wrap around
    args: {act: numbered, number: 4294967296}
    expect: {error: for row 5}
