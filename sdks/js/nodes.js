import { Nodes as RawNodes } from "wasched:policy/cluster@1.0.0";

/** @import { TaintColumn, TextColumn } from "wasched:policy/types@1.0.0" */

/**
 * The columns that the rows of one {@link Nodes} have fetched so far. The engine is an interpreter, so a row looks
 * here directly rather than through a further call.
 */
class Fetched {
  /** @type {Record<string, TextColumn>} */ labels = Object.create(null);
  /** @type {Record<string, TextColumn>} */ annotations = Object.create(null);
  /** @type {Record<string, TextColumn>} */ fields = Object.create(null);
  /** @type {Record<string, BigInt64Array>} */ allocatable = Object.create(null);
  /** @type {Record<string, BigInt64Array>} */ requested = Object.create(null);
  /** @type {string[] | undefined} */ names;
  /** @type {TaintColumn | undefined} */ taints;
}

/** Some nodes of the cluster. `forEach` and `map` take far less fuel than `for...of`. */
export class Nodes {
  #fetched = new Fetched();
  /** @type {number | undefined} */
  #length;

  /** @param {RawNodes} raw */
  constructor(raw) {
    /**
     * The contract's `nodes`, for whole columns and for every read that {@link Node} lacks.
     * @readonly
     */
    this.raw = raw;
  }

  /** The whole cluster, sorted by name, for rules that span nodes. */
  static all() {
    return new Nodes(RawNodes.all());
  }

  /** How many rows there are. */
  get length() {
    this.#length ??= this.raw.len();
    return this.#length;
  }

  /** @param {number} row */
  at(row) {
    if (!Number.isInteger(row) || row < 0 || row >= this.length) throw new RangeError(`there is no row ${row}`);
    return new Node(this, row, this.#fetched);
  }

  /** @param {(node: Node) => void} rule */
  forEach(rule) {
    const { length } = this;
    const fetched = this.#fetched;
    for (let row = 0; row < length; row++) rule(new Node(this, row, fetched));
  }

  /**
   * @template T
   * @param {(node: Node) => T} rule
   * @returns {T[]}
   */
  map(rule) {
    const { length } = this;
    const fetched = this.#fetched;
    const results = new Array(length);
    for (let row = 0; row < length; row++) results[row] = rule(new Node(this, row, fetched));
    return results;
  }

  [Symbol.iterator]() {
    return this.map((node) => node).values();
  }
}

/**
 * One row of {@link Nodes}. Each read fetches its whole column the first time that any row asks.
 * Amounts are in millicores for `cpu`, and in whole units for other resources.
 */
export class Node {
  /**
   * @param {Nodes} nodes
   * @param {number} row
   * @param {Fetched} fetched
   */
  constructor(nodes, row, fetched) {
    /** @readonly */
    this.nodes = nodes;
    /** @readonly */
    this.row = row;
    /** @private */
    this.fetched = fetched;
  }

  /** The node's name. */
  get name() {
    this.fetched.names ??= this.nodes.raw.names();
    return this.fetched.names[this.row];
  }

  /** The node's taints. */
  get taints() {
    this.fetched.taints ??= this.nodes.raw.taints();
    const { values, index } = this.fetched.taints;
    return values[index[this.row]];
  }

  /**
   * The value of a label.
   * @param {string} key
   */
  label(key) {
    const { labels } = this.fetched;
    labels[key] ??= this.nodes.raw.label(key);
    const { values, index } = labels[key];
    return values[index[this.row]];
  }

  /**
   * The value of an annotation.
   * @param {string} key
   */
  annotation(key) {
    const { annotations } = this.fetched;
    annotations[key] ??= this.nodes.raw.annotation(key);
    const { values, index } = annotations[key];
    return values[index[this.row]];
  }

  /**
   * Any field, by JSON Pointer: a string as itself, other values as JSON.
   * @param {string} pointer
   */
  field(pointer) {
    const { fields } = this.fetched;
    fields[pointer] ??= this.nodes.raw.field(pointer);
    const { values, index } = fields[pointer];
    return values[index[this.row]];
  }

  /**
   * How much of a resource the node offers to pods. The contract's own reads give a `bigint` instead.
   * @param {string} resource
   */
  allocatable(resource) {
    const { allocatable } = this.fetched;
    allocatable[resource] ??= this.nodes.raw.allocatable(resource);
    return Number(allocatable[resource][this.row]);
  }

  /**
   * How much of a resource the node's residents request.
   * @param {string} resource
   */
  requested(resource) {
    const { requested } = this.fetched;
    requested[resource] ??= this.nodes.raw.requested(resource);
    return Number(requested[resource][this.row]);
  }
}
