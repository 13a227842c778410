/**
 * Write a placement policy for the wasched Kubernetes scheduler.
 *
 * A policy is the class that `policy.js` or `policy.ts` exports by default. It is constructed from the policy's
 * arguments for every call, and has one or more of the methods of {@link Policy}. The constructor can check its
 * arguments with `readArguments`. An exception, such as a `PolicyError`, fails the call, and its text reaches the
 * operator. Imports are bundled. What this module does not wrap is reached through `raw`, `Objects` and `PodQuery`.
 *
 * Give a rule about one node to `verdicts.check`, or return `nodes.scores(rule)`: it then runs once for all the nodes
 * that it cannot tell apart. `KubeObject` reads one object, and `Pods` counts pods and sums their requests. A policy that
 * extends `Describer` can say what it needs, and a {@link Deriver} does once what is the same for every pod.
 *
 * @module
 */

export { Objects, PodQuery } from "wasched:policy/cluster@1.1.0";
export {
  derived,
  kubernetesMinorVersion,
  log,
  parseQuantity,
  reached,
  rowsAreIndependent,
  wantsDetail,
} from "wasched:policy/context@1.1.0";
export { readArguments } from "./arguments.js";
export { Describer } from "./describer.js";
export { PolicyError } from "./errors.js";
export { Node } from "./node.js";
export { Nodes } from "./nodes.js";
export { escapeKey, KubeObject } from "./object.js";
export { Pods } from "./pods.js";
export { Proposals } from "./proposals.js";
export { Scores } from "./scores.js";
export { Rejection, Verdicts } from "./verdicts.js";

/**
 * The pod being placed: the contract's `pod`, with `request`, `json`, `replicas` and `placedMembers`.
 * @typedef {import("wasched:policy/cluster@1.1.0").Pod & typeof import("./pods.js").podMethods} Pod
 */
/** @typedef {import("wasched:policy/describer-types@1.1.0").Description} Description */
/** @typedef {import("wasched:policy/types@1.1.0").Group} Group */
/** @typedef {import("wasched:policy/grouper-types@1.1.0").Membership} Membership */
/** @typedef {import("wasched:policy/types@1.1.0").Requirement} Requirement */
/** @typedef {import("wasched:policy/reserver-types@1.1.0").Effects} Effects */
/** @typedef {import("wasched:policy/types@1.1.0").Taint} Taint */

/**
 * The hooks that a policy may have. None of them may be `async`.
 *
 * @typedef {object} Policy
 * @property {(pod: Pod, nodes: import("./nodes.js").Nodes, verdicts: import("./verdicts.js").Verdicts) => void} [filter]
 *   Decides where the pod may run.
 * @property {(pod: Pod, nodes: import("./nodes.js").Nodes) => import("./scores.js").Scores | ArrayLike<number> | undefined} [score]
 *   A whole number from 0 to 100 for each node, or `undefined` to stay out of this pod's ranking.
 * @property {(pod: Pod, node: import("./node.js").Node, effects: Effects) => void} [reserve]
 *   Records what the placement on the chosen node takes.
 * @property {(pod: Pod, membership: Membership) => void} [assignGroup]
 *   Says with which pods this one is placed together or not at all. Not for a tenant's policy.
 * @property {(pod: Pod, nodes: import("./nodes.js").Nodes, proposals: import("./proposals.js").Proposals) => void} [proposeDomains]
 *   Proposes sets of nodes for the pod's group, the best first. Not for a tenant's policy.
 * @property {() => void} [validate] Called once, when the policy is loaded. It throws to refuse the arguments.
 */

/**
 * A policy that does once what is the same for every pod, such as parsing.
 *
 * @typedef {object} Deriver
 * @property {(key: string) => Uint8Array} derive Computes what `derived(key)` gives the other hooks. It has no pod, and
 *   may read `Nodes.all()` and objects. The host keeps the value for as long as all that it read is unchanged.
 */
