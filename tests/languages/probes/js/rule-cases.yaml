# What this probe is held to besides ../cases.yaml. There are too many nodes for a rule to run for each.
nodes:
  a: { allocatable: { cpu: 8 }, labels: { zone: "8" } }
  b: { allocatable: { cpu: 2 } }
  c: {}
  d: {}
  e: { taints: [{ key: dedicated, effect: NoSchedule }] }
  f: { labels: { zone: "8" } }

cases:
  - name: fields as JSON tell nodes apart, and reversed scores put the least first
    args: { act: json }
    expect:
      rejected: { e: dedicated, a: '"8"', f: '"8"' }
      scores: { b: 50, c: 0, d: 0 }
