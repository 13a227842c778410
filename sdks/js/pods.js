import { PodQuery, Nodes as RawNodes } from "wasched:policy/cluster@1.1.0";
import { parseField } from "./object.js";

/** @import { Pod as RawPod } from "wasched:policy/cluster@1.1.0" */
/** @import { Group, Requirement } from "wasched:policy/types@1.1.0" */

/**
 * Some of the pods that have a node and have not finished. A pod counts from the moment at which it is placed.
 * Start from `Pods.all()`, `Pods.inNamespace(name)` or `pod.replicas()`.
 *
 * @example
 * const onThisNode = node.count(pod.replicas());
 * const byZone = pod.replicas().countBy("topology.kubernetes.io/zone");
 * const gpus = Pods.inNamespace(pod.namespace()).withLabel("team", "ml").request("nvidia.com/gpu");
 */
export class Pods {
  #namespace;
  #workload;
  #selector;
  #group;
  /** @type {PodQuery | undefined} */
  #query;
  /** @type {Record<string, Map<string, number>>} */
  #countsBy = Object.create(null);

  /**
   * @param {string | undefined} namespace
   * @param {string | undefined} workload
   * @param {Requirement[]} selector
   * @param {Group} [group]
   */
  constructor(namespace, workload, selector, group) {
    this.#namespace = namespace;
    this.#workload = workload;
    this.#selector = selector;
    this.#group = group;
    /**
     * Equal sets have equal keys, and so share one column of counts even if a rule makes its set anew for each node.
     * @readonly
     */
    this.key = JSON.stringify([namespace, workload, selector, group]);
  }

  /** Those of every namespace that the policy may see. */
  static all() {
    return new Pods(undefined, undefined, []);
  }

  /**
   * Those of one namespace.
   * @param {string} namespace
   */
  static inNamespace(namespace) {
    // Undefined would otherwise stand for every namespace.
    if (typeof namespace !== "string") throw new TypeError("`inNamespace` needs the name of a namespace");
    return new Pods(namespace, undefined, []);
  }

  /**
   * Those of these that have a label with this value.
   * @param {string} key
   * @param {string} value
   */
  withLabel(key, value) {
    return this.matching([{ key, operator: "In", values: [value] }]);
  }

  /**
   * Those of these whose labels meet all of `selector`.
   * @param {Requirement[]} selector
   */
  matching(selector) {
    return new Pods(this.#namespace, this.#workload, [...this.#selector, ...selector], this.#group);
  }

  /** How many there are in the whole cluster. */
  count() {
    return RawNodes.all().totalPods(this.query);
  }

  /**
   * How many there are for each value of a node label, such as each zone. Nodes that lack it are left out.
   * @param {string} nodeLabel
   */
  countBy(nodeLabel) {
    return new Map(RawNodes.all().totalPodsBy(this.query, nodeLabel));
  }

  /**
   * How many there are on nodes whose label has this value.
   * @param {string} nodeLabel
   * @param {string} value
   */
  countOn(nodeLabel, value) {
    this.#countsBy[nodeLabel] ??= this.countBy(nodeLabel);
    return this.#countsBy[nodeLabel].get(value) ?? 0;
  }

  /**
   * The sum of their requests for a resource: millicores for `cpu`, whole units otherwise.
   * @param {string} resource
   */
  request(resource) {
    return Number(RawNodes.all().totalRequest(this.query, resource));
  }

  /** The same set, for the contract's reads such as `nodes.raw.residents`. Do not narrow it. */
  get query() {
    if (this.#query === undefined) {
      const query = new PodQuery(this.#selector);
      if (this.#namespace !== undefined) query.inNamespaces([this.#namespace], undefined);
      if (this.#workload !== undefined) query.inWorkload(this.#workload);
      if (this.#group !== undefined) {
        query.withValue(this.#group.mark, this.#group.value);
        query.withField("/metadata/deletionTimestamp", false);
      }
      this.#query = query;
    }
    return this.#query;
  }
}

/** What the SDK adds to the contract's `pod`. A wrapper could not be handed to the contract's reads that take a pod. */
export const podMethods = {
  /**
   * The pod's effective request for one resource: millicores for `cpu`, whole units otherwise.
   * @this {RawPod}
   * @param {string} resource
   */
  request(resource) {
    return Number(this.requestOr(resource, 0n));
  },

  /**
   * Any field, by JSON Pointer, as `JSON.parse` gives it.
   * @this {RawPod}
   * @param {string} pointer
   */
  json(pointer) {
    return parseField(this.fieldJson(pointer));
  },

  /**
   * The running pods of this pod's workload: those of its controller, or of all of a Deployment's ReplicaSets.
   * @this {RawPod}
   */
  replicas() {
    return new Pods(this.namespace(), this.workload(), []);
  },

  /**
   * The members of this pod's `group` that have a node and are not being deleted. Undefined if it is in no group.
   * @this {RawPod}
   */
  placedMembers() {
    const group = this.group();
    return group && new Pods(this.namespace(), undefined, [], group);
  },
};
