# What the probes' `assign` and `propose` say. The argument `number` is a group's minimum.
nodes:
  a: {labels: {zone: zone-1}}
  b: {labels: {zone: zone-2}}
  c: {labels: {zone: zone-2}}
args: {act: nothing, number: 3}

cases:
  - name: groups a team, proposes two zones and requires a member
    pod: {metadata: {labels: {team: demanding}}}
    replicas: 3
    expect:
      group: {name: team-demanding, kind: Team.example.com, minimum: 3, mark: /metadata/labels/team, evictedTogether: true}
      domains:
        - {name: zone 1, nodes: [a], atMost: 1}
        - {name: zone 2, nodes: [b, c]}
      requiredMembers: [pod-3]

  - name: reads the group and rejects it
    cluster:
      - apiVersion: v1
        kind: Pod
        metadata: {name: running, labels: {team: rejected}}
        spec: {nodeName: a, containers: [{name: main, image: image}]}
    pod: {metadata: {labels: {team: rejected}}}
    replicas: 4
    expect:
      group: {name: team-rejected, kind: Team.example.com, minimum: 3, mark: /metadata/labels/team, evictedTogether: true}
      # Its minimum, then its members that run, that are pending and that are needed.
      groupRejected: team-rejected Team.example.com 3 1 4 2

  - name: holds a pod
    pod: {metadata: {labels: {team: held}}}
    expect: {held: its coach is late, placed: {}}

  - name: refuses a pod
    pod: {metadata: {labels: {team: refused}}}
    expect: {refused: no such sport, placed: {}}
