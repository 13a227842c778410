// Prefers, or requires, nodes that carry a label. Rename this file to policy.ts to write TypeScript.

import { readArguments, rowsAreIndependent } from "#wasched";

/** @import { Nodes, Pod, Verdicts } from "#wasched" */

export default class Policy {
  /** @param {Record<string, unknown>} args */
  constructor(args) {
    this.args = readArguments(args, { label: String, value: String, required: false });
  }

  /**
   * @param {Pod} _pod
   * @param {Nodes} _nodes
   * @param {Verdicts} verdicts
   */
  filter(_pod, _nodes, verdicts) {
    const { label, value, required } = this.args;
    rowsAreIndependent();
    if (!required) return;
    // A rule runs once for each distinct set of the values that it reads, however many nodes there are.
    verdicts.check((node) => {
      if (node.label(label) !== value) return "node(s) didn't have the required label";
    });
  }

  /**
   * @param {Pod} _pod
   * @param {Nodes} nodes
   */
  score(_pod, nodes) {
    const { label, value } = this.args;
    rowsAreIndependent();
    return nodes.scores((node) => (node.label(label) === value ? 100 : 0));
  }
}
