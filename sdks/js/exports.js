/** Turns a policy's class into the exports of a component. The entry module that `wasched plugin build` writes uses it. */

import { Pod as RawPod } from "wasched:policy/cluster@1.1.0";
import { args, log } from "wasched:policy/context@1.1.0";
import { constructWithShape } from "./arguments.js";
import { Describer } from "./describer.js";
import { PolicyError } from "./errors.js";
import { Nodes } from "./nodes.js";
import { podMethods } from "./pods.js";
import { Proposals } from "./proposals.js";
import { schemaOf } from "./schema.js";
import { pack } from "./scores.js";
import { send, Verdicts } from "./verdicts.js";

/** @import { Nodes as RawNodes } from "wasched:policy/cluster@1.1.0" */
/** @import { Verdicts as RawVerdicts } from "wasched:policy/predicate-types@1.1.0" */
/** @import { Proposals as RawProposals } from "wasched:policy/proposer-types@1.1.0" */
/** @import { Deriver, Description, Effects, Membership, Pod, Policy } from "./index.js" */

/** The optional methods of a policy, in the order in which the build lists them. */
const HOOKS = ["filter", "score", "reserve", "derive", "assignGroup", "proposeDomains"];
const PLACEMENT_HOOKS = HOOKS.filter((hook) => hook !== "derive");

/**
 * @param {new (args: Record<string, unknown>) => Policy & Partial<Deriver>} Class
 * @param {string[]} exported The methods behind the hooks of the world that is being built.
 * @param {{ name: string | null, version: string | null }} project From its `package.json`.
 */
export function exportsOf(Class, exported, project) {
  if (typeof Class !== "function" || !Class.prototype)
    throw new TypeError("the policy's default export must be a class");
  const implemented = HOOKS.filter((hook) => hook in Class.prototype);
  // `wasched plugin build` reads this, and builds again for the right world.
  if (implemented.join() !== exported.join()) throw new Error(`wasched-hooks=[${implemented.join()}]`);
  const kinds = Class.prototype instanceof Describer ? Reflect.get(Class, "kinds") : [];
  if (!Array.isArray(kinds)) throw new TypeError('`kinds` must be an array, as in `static kinds = ["ConfigMap"]`');
  Object.assign(RawPod.prototype, podMethods);

  /**
   * @template T
   * @param {(policy: Policy & Partial<Deriver>) => T} hook
   * @param {Policy} [policy] One that is constructed already.
   */
  function run(hook, policy) {
    try {
      return hook(policy ?? new Class(JSON.parse(args())));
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
      score: (pod, feasible) => run((policy) => pack(policy.score?.(pod, new Nodes(feasible)), feasible)),
    },
    reserver: {
      /** @type {(pod: Pod, chosen: RawNodes, out: Effects) => void} */
      reserve: (pod, chosen, out) =>
        run((policy) => expectNothing("reserve", policy.reserve?.(pod, new Nodes(chosen).at(0), out))),
    },
    grouper: {
      /** @type {(pod: Pod, out: Membership) => void} */
      assign: (pod, out) => run((policy) => expectNothing("assignGroup", policy.assignGroup?.(pod, out))),
    },
    proposer: {
      /** @type {(pod: Pod, batch: RawNodes, out: RawProposals) => void} */
      propose: (pod, batch, out) =>
        run((policy) => {
          const nodes = new Nodes(batch);
          expectNothing("proposeDomains", policy.proposeDomains?.(pod, nodes, new Proposals(out, nodes)));
        }),
    },
    validator: {
      validate: () =>
        run((policy) => {
          const missed = PLACEMENT_HOOKS.find((hook) => hook in policy && !implemented.includes(hook));
          if (missed) throw new PolicyError(`\`${missed}\` would never be called; declare it as a method, not a field`);
          expectNothing("validate", policy.validate?.());
        }),
    },
    describer: {
      /** @param {Description} out */
      describe(out) {
        if (project.name) out.name(project.name);
        if (project.version) out.version(project.version);
        for (const kind of kinds) out.needsKind(kind);
        // If the constructor throws, `validate` reports that.
        const { policy, shape } = constructWithShape(Class, args());
        const schema = shape && schemaOf(shape);
        if (schema) out.arguments(schema);
        if (policy instanceof Describer) run(() => expectNothing("describe", policy.describe(out)), policy);
      },
    },
    deriver: {
      /** @param {string} key */
      derive: (key) =>
        run((policy) => {
          const value = policy.derive?.(key);
          if (value instanceof Uint8Array) return value;
          throw new PolicyError("`derive` must return a Uint8Array, and cannot be async");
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
