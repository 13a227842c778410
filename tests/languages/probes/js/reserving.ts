import { Describer, type Effects, type Node, type Pod } from "#wasched";

export class Reserving extends Describer {
  reserve(_pod: Pod, node: Node, effects: Effects) {
    effects.annotatePod("example.com/node", node.name);
  }
}
