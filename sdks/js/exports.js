/** Turns a policy's class into the exports of a component. The entry module that `wasched plugin build` writes uses it. */

import { args, log } from "wasched:policy/context@1.0.0";
import { PolicyError } from "./arguments.js";
import { Nodes } from "./nodes.js";
import { send, Verdicts } from "./verdicts.js";

/** @import { Nodes as RawNodes } from "wasched:policy/cluster@1.0.0" */
/** @import { Verdicts as RawVerdicts } from "wasched:policy/predicate-types@1.0.0" */
/** @import { Effects, Pod, Policy } from "./index.js" */

const HOOKS = /** @type {const} */ (["filter", "score", "reserve"]);

/**
 * @param {new (args: Record<string, unknown>) => Policy} Class
 * @param {string[]} exported The hooks of the world that is being built.
 */
export function exportsOf(Class, exported) {
  if (typeof Class !== "function" || !Class.prototype)
    throw new TypeError("the policy's default export must be a class");
  const implemented = HOOKS.filter((hook) => hook in Class.prototype);
  // `wasched plugin build` reads this, and builds again for the right world.
  if (implemented.join() !== exported.join()) throw new Error(`wasched-hooks=[${implemented.join()}]`);

  /**
   * @template T
   * @param {(policy: Policy) => T} hook
   */
  function run(hook) {
    try {
      return hook(new Class(JSON.parse(args())));
    } catch (error) {
      if (error instanceof Error && !(error instanceof PolicyError)) logStack(error);
      // A string becomes the hook's error, where an `Error` would be a trap.
      throw error instanceof PolicyError ? error.message : String(error);
    }
  }

  return {
    predicate: {
      /** @type {(pod: Pod, batch: RawNodes, out: RawVerdicts) => void} */
      filter: (pod, batch, out) =>
        run((policy) => {
          const nodes = new Nodes(batch);
          const verdicts = new Verdicts(out, nodes);
          expectNothing("filter", policy.filter?.(pod, nodes, verdicts));
          verdicts[send]();
        }),
    },
    scorer: {
      /** @type {(pod: Pod, feasible: RawNodes) => Uint8Array | undefined} */
      score: (pod, feasible) => run((policy) => pack(policy.score?.(pod, new Nodes(feasible)))),
    },
    reserver: {
      /** @type {(pod: Pod, chosen: RawNodes, out: Effects) => void} */
      reserve: (pod, chosen, out) =>
        run((policy) => expectNothing("reserve", policy.reserve?.(pod, new Nodes(chosen).at(0), out))),
    },
    validator: {
      validate: () =>
        run((policy) => {
          const missed = HOOKS.find((hook) => hook in policy && !implemented.includes(hook));
          if (missed) throw new PolicyError(`\`${missed}\` would never be called; declare it as a method, not a field`);
          expectNothing("validate", policy.validate?.());
        }),
    },
  };
}

/**
 * Logs the functions that were running, up to the SDK's own. Their lines are those of the bundle, so they are left out.
 * @param {Error} error
 */
function logStack(error) {
  for (const frame of (error.stack ?? "").split("\n")) {
    const [name] = frame.split("@");
    if (name.startsWith("exportsOf") || name === "run") return;
    if (name) log(`in ${name}`);
  }
}

/**
 * A promise has not finished, and a list of nodes or a boolean is not a verdict: any of them would pass every node.
 * @param {string} hook
 * @param {unknown} result
 */
function expectNothing(hook, result) {
  if (result !== undefined) throw new PolicyError(`\`${hook}\` must return nothing, and cannot be async`);
}

/** @param {ArrayLike<number> | undefined} scores */
function pack(scores) {
  if (scores === undefined || scores instanceof Uint8Array) return scores;
  const length = scores?.length;
  if (typeof length !== "number")
    throw new PolicyError("`score` must return an array or undefined, and cannot be async");
  const bytes = new Uint8Array(scores);
  for (let row = 0; row < length; row++) {
    if (bytes[row] !== scores[row]) {
      throw new PolicyError(`score ${scores[row]} for row ${row} is not a whole number from 0 to 100`);
    }
  }
  return bytes;
}
