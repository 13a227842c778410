import { wantsDetail } from "wasched:policy/context@1.1.0";
import { wrongAnswer } from "./errors.js";
import { Parts } from "./parts.js";

/** @import { Verdicts as RawVerdicts } from "wasched:policy/predicate-types@1.1.0" */
/** @import { Node } from "./node.js" */
/** @import { Nodes } from "./nodes.js" */

/** The key of the method that hands buffered rejections to the host. It is no part of the SDK's interface. */
export const send = Symbol("send");

/** Why a rule rejects a node, where a reason alone does not say enough. */
export class Rejection {
  /**
   * @param {string} reason Shown after a count, as in `3 node(s) lacked a required label`. Keep names and numbers for
   *   `detail`.
   * @param {object} [options]
   * @param {string | (() => string)} [options.detail] The particulars. A function is called only when somebody will read
   *   them, so only then do its reads count.
   * @param {boolean} [options.preemptionMayHelp] Whether evicting pods from the node might cure this.
   */
  constructor(reason, options) {
    if (typeof reason !== "string" || reason === "") throw new TypeError("a rejection needs a reason");
    /** @readonly */
    this.reason = reason;
    /** @readonly */
    this.detail = options?.detail;
    /** @readonly */
    this.preemptionMayHelp = Boolean(options?.preemptionMayHelp);
  }
}

/** Collects a predicate's answer. Nodes that nothing rejects pass. */
export class Verdicts {
  #batch;
  /** @type {boolean | undefined} */
  #wantsDetail;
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
   * Judges the batch by a rule about one node. It returns nothing to pass the node, or a reason or a {@link Rejection}.
   *
   * The rule runs once for each distinct set of the values that it reads of a node. So it must depend on nothing else
   * that changes, such as how often it has run, and its node can be read only until it returns.
   *
   * @param {(node: Node) => string | Rejection | undefined | null | void} rule
   */
  check(rule) {
    if (typeof rule !== "function")
      throw new TypeError("`check` takes a rule alone, and applies it to the whole batch");
    const parts = new Parts(this.#batch);
    /** @type {Record<string, number[]>[]} Parts by reason: first where preemption cannot help, then where it may. */
    const groups = [Object.create(null), Object.create(null)];
    /** @type {[number, string][]} */
    const details = [];
    parts.decide((node, part) => {
      const answer = rule(node);
      if (answer === undefined || answer === null) return;
      const isRejection = answer instanceof Rejection;
      if (!isRejection && (typeof answer !== "string" || answer === "")) {
        throw wrongAnswer(answer, "nothing to pass the node, or a reason or a Rejection");
      }
      const group = groups[isRejection && answer.preemptionMayHelp ? 1 : 0];
      const reason = isRejection ? answer.reason : answer;
      group[reason] ??= [];
      group[reason].push(part);
      if (isRejection && answer.detail !== undefined && this.#isDetailWanted()) {
        details.push([part, String(typeof answer.detail === "function" ? answer.detail() : answer.detail)]);
      }
    });
    // Earlier rejections go first, so that each node's reasons keep their order.
    this[send]();
    const { partition } = parts;
    for (let index = 0; index < groups.length; index++) {
      for (const reason in groups[index]) {
        const rejected = new Uint32Array(groups[index][reason]);
        if (partition) this.raw.rejectParts(partition, rejected, [reason], index === 1);
        else this.raw.reject(rejected, [reason], index === 1);
      }
    }
    if (details.length === 0) return;
    if (partition) this.raw.detailParts(partition, details);
    else for (const [row, text] of details) this.raw.detail(row, text);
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
    if (options?.detail !== undefined && this.#isDetailWanted()) this.raw.detail(row, options.detail);
  }

  /**
   * Rejects the pod on every node.
   * @param {string} reason
   * @param {{ preemptionMayHelp?: boolean }} [options]
   */
  rejectPod(reason, options) {
    this.raw.rejectPod([reason], options?.preemptionMayHelp ?? false);
  }

  #isDetailWanted() {
    this.#wantsDetail ??= wantsDetail();
    return this.#wantsDetail;
  }

  [send]() {
    if (this.#groups.length === 0) return;
    this.#groups.forEach((group, index) => {
      for (const [reason, rows] of Object.entries(group)) {
        this.raw.reject(new Uint32Array(rows), [reason], index % 2 === 1);
      }
    });
    this.#groups = [];
  }
}
