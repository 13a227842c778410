import { wantsDetail } from "wasched:policy/context@1.0.0";

/** @import { Verdicts as RawVerdicts } from "wasched:policy/predicate-types@1.0.0" */
/** @import { Node, Nodes } from "./nodes.js" */

/** The key of the method that hands buffered rejections to the host. It is no part of the SDK's interface. */
export const send = Symbol("send");

/** Collects a predicate's answer. Nodes that nothing rejects pass. */
export class Verdicts {
  #batch;
  #wantsDetail = wantsDetail();
  /** @type {Uint32Array | undefined} How often each row has been rejected. */
  #rejections;
  /**
   * Rows by reason. The index is twice the rejections that a row had before, so that its reasons reach the host in the
   * order given, plus 1 if preemption may help.
   * @type {Record<string, number[]>[]}
   */
  #groups = [];

  /**
   * @param {RawVerdicts} raw
   * @param {Nodes} batch
   */
  constructor(raw, batch) {
    /**
     * The contract's `verdicts`, for `only`, `capacity` and rejecting by row.
     * @readonly
     */
    this.raw = raw;
    this.#batch = batch;
  }

  /**
   * Rejects a node of the batch. One that is rejected again gathers the reasons.
   *
   * The reason is shown after a count, as in `3 node(s) lacked a required label`. Keep names and numbers for `detail`,
   * so that equal reasons add up.
   *
   * @param {Node} node
   * @param {string} reason
   * @param {{ detail?: string, preemptionMayHelp?: boolean }} [options]
   */
  reject({ nodes, row }, reason, options) {
    if (nodes !== this.#batch) throw new TypeError("only nodes of the batch that `filter` was given can be rejected");
    if (typeof reason !== "string") throw new TypeError("a rejection needs a reason");
    this.#rejections ??= new Uint32Array(nodes.length);
    const index = 2 * this.#rejections[row]++ + (options?.preemptionMayHelp ? 1 : 0);
    this.#groups[index] ??= Object.create(null);
    const group = this.#groups[index];
    group[reason] ??= [];
    group[reason].push(row);
    if (this.#wantsDetail && options?.detail !== undefined) this.raw.detail(row, options.detail);
  }

  /**
   * Rejects the pod on every node.
   * @param {string} reason
   * @param {{ preemptionMayHelp?: boolean }} [options]
   */
  rejectPod(reason, options) {
    this.raw.rejectPod([reason], options?.preemptionMayHelp ?? false);
  }

  [send]() {
    this.#groups.forEach((group, index) => {
      for (const [reason, rows] of Object.entries(group)) {
        this.raw.reject(new Uint32Array(rows), [reason], index % 2 === 1);
      }
    });
  }
}
