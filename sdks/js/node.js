import { parseField } from "./object.js";

/** @import { TaintColumn, TextColumn } from "wasched:policy/types@1.1.0" */
/** @import { Nodes } from "./nodes.js" */
/** @import { Pods } from "./pods.js" */

/**
 * The columns that the rows of one {@link Nodes} have fetched so far. The engine is an interpreter, so a row looks
 * here directly rather than through a further call.
 */
export class Fetched {
  /** @type {Record<string, TextColumn>} */ labels = Object.create(null);
  /** @type {Record<string, TextColumn>} */ annotations = Object.create(null);
  /** @type {Record<string, TextColumn>} */ fields = Object.create(null);
  /** @type {Record<string, TextColumn>} */ jsonFields = Object.create(null);
  /** @type {Record<string, TextColumn>} */ published = Object.create(null);
  /** @type {Record<string, Uint32Array>} */ counts = Object.create(null);
  /** @type {Record<string, BigInt64Array>} */ allocatable = Object.create(null);
  /** @type {Record<string, BigInt64Array>} */ requested = Object.create(null);
  /** @type {string[] | undefined} */ names;
  /** @type {TaintColumn | undefined} */ taints;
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
   * As {@link field}, but a string keeps its quotes, so that `"8"` and `8` can be told apart.
   * @param {string} pointer
   */
  fieldJson(pointer) {
    const { jsonFields } = this.fetched;
    jsonFields[pointer] ??= this.nodes.raw.fieldJson(pointer);
    const { values, index } = jsonFields[pointer];
    return values[index[this.row]];
  }

  /**
   * Any field, as `JSON.parse` gives it.
   * @param {string} pointer
   */
  json(pointer) {
    return parseField(this.fieldJson(pointer));
  }

  /**
   * What another policy says of the node. The policy's `describe` must call `needsPublished(key)`.
   * @param {string} key
   */
  published(key) {
    const { published } = this.fetched;
    published[key] ??= this.nodes.raw.published(key);
    const { values, index } = published[key];
    return values[index[this.row]];
  }

  /**
   * How many of `pods` are on the node.
   * @param {Pods} pods
   */
  count(pods) {
    const { counts } = this.fetched;
    counts[pods.key] ??= this.nodes.raw.countPods(pods.query);
    return counts[pods.key][this.row];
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
