import { Nodes as RawNodes } from "wasched:policy/cluster@1.1.0";
import { Fetched, Node } from "./node.js";
import { Parts } from "./parts.js";
import { Scores } from "./scores.js";

/**
 * Some nodes of the cluster. A rule about one node costs least through `scores` or `verdicts.check`. For rules that span
 * nodes, `forEach` and `map` take far less fuel than `for...of`.
 */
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

  /**
   * Scores these nodes by a rule about one node, which returns a whole number.
   *
   * The rule runs once for each distinct set of the values that it reads of a node. So it must depend on nothing else
   * that changes, such as how often it has run, and its node can be read only until it returns.
   *
   * @param {(node: Node) => number} rule
   * @returns {Scores}
   */
  scores(rule) {
    const parts = new Parts(this);
    return new Scores(
      parts,
      parts.decide((node) => rule(node)),
    );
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
