# The schema that the SDK makes of the probe's type allows all that encoding/json does, but for what tags forbid.
nodes:
  a: {}

cases:
  - name: a field without the tag may be null, or named in another case
    args: {act: echo, TEXT: loud, number: null, shapes: {pools: [null, {name: a}], prices: {a: null}}}
    expect: {podRejected: loud 0}

  - name: types with a syntax of their own are left to it
    args:
      act: veto
      shapes: {bytes: AAEC, since: "2030-01-01T00:00:00Z", amount: 1.5, quoted: "3", any: [1], pair: [1, 2, dropped]}
    expect: {podRejected: not today}

  - name: an embedded field counts unless another hides it, and a type may hold itself
    args: {act: veto, shapes: {size: 1, hidden: true, next: {next: {size: 2}}}}
    expect: {podRejected: not today}

  - name: a field is required at any depth, and when it is embedded
    args: {act: veto, shapes: {pools: [{}]}}
    expect: {error: "shapes.pools[0].name: is required"}

  - name: a field with the tag may not be null
    args: {act: null}
    expect: {error: must be a string}
