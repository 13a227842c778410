// See ../cases.yaml. One hook is inherited, so the build's first guess at the world is wrong.

import type { Node, Pod, Policy, Verdicts } from "#wasched";
import * as wasched from "#wasched";
import { Reserving } from "./reserving.ts";

export default class Probe extends Reserving implements Policy {
  args;

  constructor(args: Record<string, unknown>) {
    super();
    this.args = wasched.readArguments(args, { act: String, text: "", number: 0 });
  }

  validate() {
    if (this.args.act === "invalid") throw new wasched.PolicyError("no such act");
  }

  filter(pod: Pod, nodes: wasched.Nodes, verdicts: Verdicts) {
    const cpu = Number(pod.requestOr("cpu", 0n));
    switch (this.args.act) {
      case "read": {
        const detail = [pod.label("app"), pod.annotation("owner"), pod.field("/spec/schedulerName"), cpu].join(" ");
        for (const node of nodes) {
          verdicts.reject(node, describe(node), { detail, preemptionMayHelp: node.requested("cpu") > 0 });
        }
        break;
      }
      case "twice":
        nodes.forEach((node) => {
          for (const turn of [0, 1]) verdicts.reject(node, (node.row + turn) % 2 ? "odd" : "even");
        });
        break;
      case "unreasoned":
        verdicts.reject(nodes.at(0), undefined as unknown as string);
        break;
      case "veto":
        verdicts.rejectPod("not today");
        break;
      case "echo":
        verdicts.rejectPod(`${this.args.text} ${this.args.number}`);
        break;
      case "raw": {
        verdicts.raw.only([wasched.Nodes.all().at(2).name]);
        verdicts.raw.capacity(nodes.raw.countPods(new wasched.PodQuery([])));
        const namespaces = wasched.Objects.get("Namespace", [{ namespace: "", name: "default" }]);
        const team = namespaces.text("/metadata/labels/team").values[0];
        wasched.log(
          [team, wasched.parseQuantity("1.5Ki", 0), wasched.reached(0n), wasched.reached(1n << 40n)].join(" "),
        );
        break;
      }
      case "fit":
        wasched.rowsAreIndependent();
        nodes.forEach((node) => {
          if (node.taints.length > 0) {
            verdicts.reject(node, "tainted");
          } else if (node.allocatable("cpu") - node.requested("cpu") < cpu) {
            verdicts.reject(node, "full", { preemptionMayHelp: true });
          }
        });
        break;
      case "print":
        console.log("printed by the probe");
        break;
      case "clock":
        console.log(`the time is ${Date.now() / 1000}`);
        break;
      case "random":
        console.log(Math.random(), performance.now());
        break;
      case "error":
        throw new wasched.PolicyError("the probe gave up");
      case "crash":
        throw new Error("the probe crashed");
      case "loop":
        for (;;);
    }
  }

  score(pod: Pod, nodes: wasched.Nodes) {
    if (this.args.act === "overflow") return nodes.map(() => 300);
    if (this.args.act !== "fit") return undefined;
    wasched.rowsAreIndependent();
    const cpu = Number(pod.requestOr("cpu", 0n));
    const used = (node: Node) => Math.floor((100 * (node.requested("cpu") + cpu)) / node.allocatable("cpu"));
    return nodes.map((node) => Math.max(0, 100 - used(node)));
  }
}

function describe(node: Node) {
  const texts = [
    node.name,
    node.label("zone"),
    node.annotation("note"),
    node.field("/metadata/name"),
    node.taints[0]?.key,
  ];
  return [...texts.map((text) => text ?? "-"), node.allocatable("cpu"), node.requested("cpu")].join(" ");
}
