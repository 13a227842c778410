import type { Effects, Node, Pod } from "#wasched";

export class Reserving {
  reserve(_pod: Pod, node: Node, effects: Effects) {
    effects.annotatePod("example.com/node", node.name);
  }
}
