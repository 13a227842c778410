/** Runs a rule once for each set of nodes that it cannot tell apart, by splitting a `partition` as the rule reads. */

import { Partition } from "wasched:policy/cluster@1.1.0";
import { Node } from "./node.js";
import { escapeKey, parseField } from "./object.js";

/** @import { Nodes as RawNodes } from "wasched:policy/cluster@1.1.0" */
/** @import { Nodes } from "./nodes.js" */
/** @import { Pods } from "./pods.js" */

/** Up to here, the calls to the host that a partition takes cost more than they save. */
const FEW = 4;
const ESCAPED = "a rule's node stands for many nodes, and can be read only until the rule returns; use `nodes.forEach`";

/**
 * A sort of column. `Key` picks one of the sort, such as a label's key.
 *
 * @template Key, Value
 * @typedef {object} Column
 * @property {(nodes: RawNodes, key: Key) => ArrayLike<Value>} fetch
 * @property {(partition: Partition, start: number, key: Key) => number} split
 */

/**
 * @template T
 * @param {{ values: T[], index: Uint32Array }} column
 */
function byRow({ values, index }) {
  const rows = new Array(index.length);
  for (let row = 0; row < rows.length; row++) rows[row] = values[index[row]];
  return /** @type {T[]} */ (rows);
}

/** @type {Column<string, unknown>["split"]} */
const splitByField = (partition, start, pointer) => partition.splitByField(start, pointer);

/** @type {Column<string, string>} */
const NAME = { fetch: (nodes) => nodes.names(), split: splitByField };
/** @type {Column<string, Node["taints"]>} */
const TAINTS = { fetch: (nodes) => byRow(nodes.taints()), split: splitByField };
/** @type {Column<string, string | undefined>} */
const LABEL = {
  fetch: (nodes, key) => byRow(nodes.label(key)),
  split: (partition, start, key) => partition.splitByLabel(start, key),
};
/** @type {Column<string, string | undefined>} */
const ANNOTATION = {
  fetch: (nodes, key) => byRow(nodes.annotation(key)),
  split: (partition, start, key) => partition.splitByField(start, `/metadata/annotations/${escapeKey(key)}`),
};
/** @type {Column<string, string | undefined>} */
const FIELD = { fetch: (nodes, pointer) => byRow(nodes.field(pointer)), split: splitByField };
/** @type {Column<string, string | undefined>} */
const JSON_FIELD = { fetch: (nodes, pointer) => byRow(nodes.fieldJson(pointer)), split: splitByField };
/**
 * A partition cannot read this column itself, so it is handed the values of `whole`, the nodes that it was made of.
 * @type {Column<{ whole: RawNodes, key: string }, string | undefined>}
 */
const PUBLISHED = {
  fetch: (nodes, { key }) => byRow(nodes.published(key)),
  split: (partition, start, { whole, key }) =>
    partition.splitByValues(start, BigInt64Array.from(whole.published(key).index, BigInt)),
};
/** @type {Column<Pods, number>} */
const COUNT = {
  fetch: (nodes, pods) => nodes.countPods(pods.query),
  split: (partition, start, pods) => partition.splitByCount(start, pods.query),
};
/** @type {Column<string, bigint>} */
const ALLOCATABLE = {
  fetch: (nodes, resource) => nodes.allocatable(resource),
  split: (partition, start, resource) => partition.splitByAllocatable(start, resource),
};
/** @type {Column<string, bigint>} */
const REQUESTED = {
  fetch: (nodes, resource) => nodes.requested(resource),
  split: (partition, start, resource) => partition.splitByRequested(start, resource),
};

/** Some nodes while a rule goes through their parts. Without a `partition`, each row is a part. */
export class Parts {
  #count;
  /** The part that the rule is deciding, or -1. Those before it are never split again. */
  #current = -1;
  /**
   * A value for each part that there was when the column was fetched. A split changes none of them.
   * @type {Map<object, Record<string, ArrayLike<unknown>>>}
   */
  #columns = new Map();
  /** @type {Uint32Array | undefined} The row of each part, once every row that is left has a part of its own. */
  #rows;

  /** @param {Nodes} nodes */
  constructor(nodes) {
    this.nodes = nodes;
    this.partition = nodes.length > FEW ? new Partition(nodes.raw) : undefined;
    this.#count = this.partition ? 1 : nodes.length;
  }

  /**
   * The rule's answer for each part.
   * @template T
   * @param {(node: Node, part: number) => T} rule
   */
  decide(rule) {
    const answers = [];
    try {
      for (let part = 0; part < this.#count; part++) {
        this.#current = part;
        answers[part] = rule(/** @type {Node} */ (/** @type {unknown} */ (new PartNode(this, part))), part);
      }
    } finally {
      this.#current = -1;
    }
    return answers;
  }

  /** For each row, its part. */
  index() {
    return this.partition?.index() ?? Uint32Array.from({ length: this.#count }, (_, row) => row);
  }

  /**
   * The value that all of a part's nodes have, once those that differ from its first have left it.
   * @template Key, Value
   * @param {number} part
   * @param {Column<Key, Value>} column
   * @param {Key} key
   * @param {string} name The same for equal keys.
   */
  read(part, column, key, name) {
    if (part !== this.#current) throw new Error(ESCAPED);
    let fetched = this.#columns.get(column);
    if (fetched === undefined) {
      fetched = /** @type {Record<string, ArrayLike<unknown>>} */ (Object.create(null));
      this.#columns.set(column, fetched);
    }
    let values = fetched[name];
    if (values === undefined || part >= values.length) {
      if (this.partition && values === undefined) this.#count = column.split(this.partition, part, key);
      values = column.fetch(this.partition?.firsts() ?? this.nodes.raw, key);
      fetched[name] = values;
    }
    return /** @type {Value} */ (values[part]);
  }

  /**
   * Gives every row that is left a part of its own, and returns the row of `part`.
   * @param {number} part
   */
  onlyRowOf(part) {
    if (part !== this.#current) throw new Error(ESCAPED);
    if (!this.partition) return part;
    if (this.#rows === undefined) {
      const { length } = this.nodes;
      const values = new BigInt64Array(length);
      for (let row = 0; row < length; row++) values[row] = BigInt(row);
      this.#count = this.partition.splitByValues(part, values);
      const index = this.partition.index();
      this.#rows = new Uint32Array(this.#count);
      for (let row = 0; row < length; row++) this.#rows[index[row]] = row;
    }
    return this.#rows[part];
  }
}

/**
 * The node that a rule is given. It has every read of {@link Node}, and each splits the parts.
 * @implements {Pick<Node, keyof Node>}
 */
class PartNode {
  #parts;
  #part;

  /**
   * @param {Parts} parts
   * @param {number} part
   */
  constructor(parts, part) {
    this.#parts = parts;
    this.#part = part;
  }

  get nodes() {
    return this.#parts.nodes;
  }

  get row() {
    return this.#parts.onlyRowOf(this.#part);
  }

  get name() {
    return this.#parts.read(this.#part, NAME, "/metadata/name", "");
  }

  get taints() {
    return this.#parts.read(this.#part, TAINTS, "/spec/taints", "");
  }

  /** @param {string} key */
  label(key) {
    return this.#parts.read(this.#part, LABEL, key, key);
  }

  /** @param {string} key */
  annotation(key) {
    return this.#parts.read(this.#part, ANNOTATION, key, key);
  }

  /** @param {string} pointer */
  field(pointer) {
    return this.#parts.read(this.#part, FIELD, pointer, pointer);
  }

  /** @param {string} pointer */
  fieldJson(pointer) {
    return this.#parts.read(this.#part, JSON_FIELD, pointer, pointer);
  }

  /** @param {string} pointer */
  json(pointer) {
    return parseField(this.fieldJson(pointer));
  }

  /** @param {string} key */
  published(key) {
    return this.#parts.read(this.#part, PUBLISHED, { whole: this.nodes.raw, key }, key);
  }

  /** @param {Pods} pods */
  count(pods) {
    return this.#parts.read(this.#part, COUNT, pods, pods.key);
  }

  /** @param {string} resource */
  allocatable(resource) {
    return Number(this.#parts.read(this.#part, ALLOCATABLE, resource, resource));
  }

  /** @param {string} resource */
  requested(resource) {
    return Number(this.#parts.read(this.#part, REQUESTED, resource, resource));
  }
}

// With `extends`, the constructor of `Node` would assign to `row`, which must be a getter here.
Object.setPrototypeOf(PartNode.prototype, Node.prototype);
