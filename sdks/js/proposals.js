/** @import { Proposals as RawProposals } from "wasched:policy/proposer-types@1.1.0" */
/** @import { Node } from "./node.js" */
/** @import { Nodes } from "./nodes.js" */

/** More than any group has. The contract's own 2^32 - 1 cannot be given: jco's bindings garble a `u32` from 2^31 up. */
const NO_LIMIT = 2 ** 31 - 1;

/** Collects the sets of nodes on which a group may be placed. Without any, the group may use every node. */
export class Proposals {
  #batch;

  /**
   * @param {RawProposals} raw
   * @param {Nodes} batch
   */
  constructor(raw, batch) {
    /**
     * The contract's `proposals`, for proposing by row.
     * @readonly
     */
    this.raw = raw;
    this.#batch = batch;
  }

  /** The members that are to be placed. */
  pending() {
    return this.raw.pending();
  }

  /** How many of the pending members must be placed for any to be. */
  needed() {
    return this.raw.needed();
  }

  /**
   * Proposes nodes within which all pending members go. Domains are tried in the order given.
   * @param {string} name For messages, as in `rack r3`.
   * @param {Iterable<Node>} nodes
   * @param {{ atMost?: number }} [options] No more than `atMost` members fit there unless pods leave.
   */
  domain(name, nodes, { atMost = NO_LIMIT } = {}) {
    const rows = Uint32Array.from(nodes, (node) => {
      if (node.nodes !== this.#batch) throw new TypeError("only nodes that `proposeDomains` was given can be proposed");
      return node.row;
    });
    if (Number.isNaN(Number(atMost))) throw new TypeError("`atMost` must be a number");
    this.raw.domain(name, rows, Math.max(0, Math.min(atMost, NO_LIMIT)));
  }

  /**
   * These rows of `pending` must be among the members that are placed.
   * @param {Iterable<number>} rows
   */
  requireMembers(rows) {
    this.raw.requireMembers(Uint32Array.from(rows));
  }

  /**
   * No member is placed, and nobody is evicted.
   * @param {string} reason
   */
  rejectGroup(reason) {
    this.raw.rejectGroup(reason);
  }
}
