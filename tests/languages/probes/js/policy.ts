// See ../cases.yaml. One hook is inherited, so the build's first guess at the world is wrong.

import type { Deriver, Description, Membership, Node, Pod, Policy, Proposals, Verdicts } from "#wasched";
import * as wasched from "#wasched";
import { Reserving } from "./reserving.ts";

export default class Probe extends Reserving implements Policy, Deriver {
  args;

  constructor(args: Record<string, unknown>) {
    super();
    this.args = wasched.readArguments(args, { act: String, text: "", number: 0 });
  }

  validate() {
    if (this.args.act === "invalid") throw new wasched.PolicyError("no such act");
  }

  describe(description: Description) {
    if (this.args.act === "scorer") description.omitHook("filter");
    if (this.args.act === "needy") description.needsKind("ConfigMap");
    if (this.args.act === "published") description.needsPublished("devices");
  }

  derive(key: string) {
    if (this.args.text === "fail") throw new wasched.PolicyError("nothing to derive");
    return new TextEncoder().encode(`${key} of ${wasched.KubeObject.get("Namespace", "", "default").label("team")}`);
  }

  filter(pod: Pod, nodes: wasched.Nodes, verdicts: Verdicts) {
    const cpu = pod.request("cpu");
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
      case "parts":
        checkInParts(verdicts);
        break;
      case "json":
        verdicts.check(
          (node) => (node.json("/spec/taints/0/key") as string) ?? node.fieldJson("/metadata/labels/zone"),
        );
        break;
      case "apart":
        verdicts.check((node) => new wasched.Rejection(describe(node), { detail: () => String(node.row) }));
        break;
      case "published":
        verdicts.check((node) => `${wasched.kubernetesMinorVersion()} ${node.published("devices")}`);
        break;
      case "pods":
        logPods(pod);
        break;
      case "derive":
        verdicts.rejectPod(new TextDecoder().decode(wasched.derived("é")));
        break;
      case "slip":
        verdicts.check(SLIPS[this.args.text] as () => string);
        break;
      case "escape": {
        const kept: Node[] = [];
        verdicts.check((node) => void kept.push(node));
        verdicts.reject(kept[0], "kept");
        break;
      }
      case "veto":
      case "scorer":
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
    if (this.args.act === "parts") return nodes.scores((node) => node.allocatable("cpu")).normalize();
    if (this.args.act === "json") return nodes.scores((node) => node.allocatable("cpu")).normalizeReversed();
    if (this.args.act === "score-slip") return nodes.scores(SLIPS[this.args.text] as () => number);
    if (this.args.act === "others") return wasched.Nodes.all().scores(() => 0);
    if (this.args.act === "overflow") return nodes.map(() => 300);
    if (this.args.act !== "fit") return undefined;
    wasched.rowsAreIndependent();
    const cpu = Number(pod.requestOr("cpu", 0n));
    const used = (node: Node) => Math.floor((100 * (node.requested("cpu") + cpu)) / node.allocatable("cpu"));
    return nodes.map((node) => Math.max(0, 100 - used(node)));
  }

  assignGroup(pod: Pod, membership: Membership) {
    const team = pod.label("team");
    if (team === "held") {
      membership.hold("its coach is late");
    } else if (team === "refused") {
      membership.refuse("no such sport");
    } else if (team) {
      membership.join("/metadata/labels/team", `team-${team}`, "Team.example.com", this.args.number);
      membership.evictTogether();
    }
  }

  proposeDomains(pod: Pod, nodes: wasched.Nodes, proposals: Proposals) {
    const group = pod.group();
    if (group?.value === "rejected") {
      const counts = [pod.placedMembers()?.count(), proposals.pending().len(), proposals.needed()];
      proposals.rejectGroup([group.name, group.kind, group.minimum, ...counts].join(" "));
    }
    if (group?.value === "demanding") proposals.requireMembers([2]);
    const byZone: Record<string, Node[]> = { "zone-1": [], "zone-2": [] };
    nodes.forEach((node) => void byZone[node.label("zone") ?? ""]?.push(node));
    proposals.domain("zone 1", byZone["zone-1"], { atMost: 1 });
    proposals.domain("zone 2", byZone["zone-2"]);
  }
}

/** Rules that a type checker would refuse, or whose scores are out of range. */
const SLIPS: Record<string, (node: Node) => unknown> = {
  async: async () => {},
  boolean: (node) => node.label("zone") === undefined,
  fraction: () => 0.5,
  large: () => 300,
};

function checkInParts(verdicts: Verdicts) {
  let runs = 0;
  verdicts.check((node) => {
    runs++;
    const zone = node.label("zone");
    if (zone === "zone-1") return new wasched.Rejection("in zone-1", { detail: () => String(node.allocatable("cpu")) });
    if (zone === undefined && node.count(wasched.Pods.all()) > 0) {
      return new wasched.Rejection("has pods", { preemptionMayHelp: true });
    }
  });
  wasched.log(`the rule ran ${runs} times`);
}

function logPods(pod: Pod) {
  const replicas = pod.replicas();
  const counts = [replicas.count(), replicas.countBy("zone").get("zone-1"), replicas.countOn("zone", "zone-2")];
  const ofApp = wasched.Pods.all().withLabel("app", "web").request("cpu");
  const ofNamespace = wasched.Pods.inNamespace("default").request("cpu");
  const team = wasched.KubeObject.get("Namespace", "", "default").field("/metadata/labels/team");
  wasched.log([pod.workload(), ...counts, ofApp, ofNamespace, team].join(" "));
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
