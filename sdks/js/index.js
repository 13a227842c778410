/**
 * Write a placement policy for the wasched Kubernetes scheduler.
 *
 * A policy is the class that `policy.js` or `policy.ts` exports by default. It is constructed from the policy's
 * arguments for every call, and has one or more of the methods of {@link Policy}. An exception fails the call, and its
 * text reaches the operator. What this module does not wrap is reached through `raw`, `Objects` and `PodQuery`.
 *
 * @module
 */

export { Objects, PodQuery } from "wasched:policy/cluster@1.0.0";
export { log, parseQuantity, reached, rowsAreIndependent, wantsDetail } from "wasched:policy/context@1.0.0";
export { PolicyError, readArguments } from "./arguments.js";
export { Node, Nodes } from "./nodes.js";
export { Verdicts } from "./verdicts.js";

/** @typedef {import("wasched:policy/cluster@1.0.0").Pod} Pod */
/** @typedef {import("wasched:policy/reserver-types@1.0.0").Effects} Effects */
/** @typedef {import("wasched:policy/types@1.0.0").Taint} Taint */

/**
 * The hooks that a policy may have. None of them may be `async`.
 *
 * @typedef {object} Policy
 * @property {(pod: Pod, nodes: import("./nodes.js").Nodes, verdicts: import("./verdicts.js").Verdicts) => void} [filter]
 *   Decides where the pod may run.
 * @property {(pod: Pod, nodes: import("./nodes.js").Nodes) => ArrayLike<number> | undefined} [score]
 *   A whole number from 0 to 100 for each node, or `undefined` to stay out of this pod's ranking.
 * @property {(pod: Pod, node: import("./nodes.js").Node, effects: Effects) => void} [reserve]
 *   Records what the placement on the chosen node takes.
 * @property {() => void} [validate] Called once, when the policy is loaded. It throws to refuse the arguments.
 */
