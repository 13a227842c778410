"""See ../cases.yaml."""

import random
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import wasched
from wasched import (
    Describer,
    Description,
    Effects,
    Membership,
    Node,
    Nodes,
    Object,
    ObjectName,
    Objects,
    Pod,
    PodQuery,
    Pods,
    PolicyError,
    Proposals,
    Rejection,
    Verdicts,
)


@dataclass
class Policy(Describer):
    act: str
    text: str = ""
    number: int = 0
    zones: list[str] | None = None

    def validate(self) -> None:
        if self.act == "invalid":
            raise PolicyError("no such act")

    def describe(self, description: Description) -> None:
        if self.act == "scorer":
            description.omit_hook("filter")
        if self.act == "needy":
            description.needs_kind("ConfigMap")
        if self.act == "published":
            description.needs_published("devices")

    def derive(self, key: str) -> bytes:
        if self.text == "fail":
            raise PolicyError("nothing to derive")
        return f"{key} of {Object.get('Namespace', '', 'default').label('team')}".encode()

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None:
        cpu = pod.request("cpu")
        match self.act:
            case "read":
                detail = f"{pod.label('app')} {pod.annotation('owner')} {pod.field('/spec/schedulerName')} {cpu}"
                for node in nodes:
                    verdicts.reject(node, describe(node), detail=detail, preemption_may_help=node.requested("cpu") > 0)
            case "twice":
                for node in nodes:
                    for turn in range(2):
                        verdicts.reject(node, "odd" if (node.row + turn) % 2 else "even")
            case "parts":
                check_in_parts(verdicts)
            case "json":
                verdicts.check(lambda node: node.json("/spec/taints/0/key") or node.field_json("/metadata/labels/zone"))
            case "apart":
                verdicts.check(lambda node: Rejection(describe(node), detail=lambda: str(node.row)))
            case "published":
                verdicts.check(lambda node: f"{wasched.kubernetes_minor_version()} {node.published('devices')}")
            case "pods":
                log_pods(pod)
            case "derive":
                verdicts.reject_pod(wasched.derived("é").decode())
            case "slip":
                verdicts.check(SLIPS[self.text])
            case "escape":
                kept: list[Node] = []
                verdicts.check(kept.append)
                verdicts.reject(kept[0], "kept")
            case "veto" | "scorer":
                verdicts.reject_pod("not today")
            case "echo":
                verdicts.reject_pod(f"{self.text} {self.number}")
            case "raw":
                verdicts.raw.only([Nodes.all()[2].name])
                verdicts.raw.capacity(nodes.raw.count_pods(PodQuery([])))
                team = Objects.get("Namespace", [ObjectName("", "default")]).text("/metadata/labels/team").values[0]
                facts = (team, wasched.parse_quantity("1.5Ki", 0), wasched.reached(0), wasched.reached(1 << 40))
                wasched.log(" ".join(map(str, facts)).lower())
            case "fit":
                wasched.rows_are_independent()
                for node in nodes:
                    if node.taints:
                        verdicts.reject(node, "tainted")
                    elif node.allocatable("cpu") - node.requested("cpu") < cpu:
                        verdicts.reject(node, "full", preemption_may_help=True)
            case "print":
                print("printed by the probe")
            case "clock":
                print(f"the time is {int(time.time())}")
            case "random":
                print(random.random(), time.monotonic())
            case "input":
                input()
            case "error":
                raise PolicyError("the probe gave up")
            case "crash":
                raise RuntimeError("the probe crashed")
            case "loop":
                while True:
                    pass

    def score(self, pod: Pod, nodes: Nodes) -> Iterable[int] | None:
        if self.act == "parts":
            return nodes.scores(lambda node: node.allocatable("cpu")).normalize()
        if self.act == "json":
            return nodes.scores(lambda node: node.allocatable("cpu")).normalize_reversed()
        if self.act == "score-slip":
            return nodes.scores(SLIPS[self.text])
        if self.act == "others":
            return Nodes.all().scores(lambda _: 0)
        if self.act == "overflow":
            return [300 for _ in nodes]
        if self.act != "fit":
            return None
        wasched.rows_are_independent()
        cpu = pod.request_or("cpu", 0)
        return [max(0, 100 - 100 * (node.requested("cpu") + cpu) // node.allocatable("cpu")) for node in nodes]

    def reserve(self, pod: Pod, node: Node, effects: Effects) -> None:
        effects.annotate_pod("example.com/node", node.name)

    def assign_group(self, pod: Pod, membership: Membership) -> None:
        match pod.label("team"):
            case "held":
                membership.hold("its coach is late")
            case "refused":
                membership.refuse("no such sport")
            case str(team):
                membership.join("/metadata/labels/team", f"team-{team}", "Team.example.com", self.number)
                membership.evict_together()

    def propose_domains(self, pod: Pod, nodes: Nodes, proposals: Proposals) -> None:
        group = pod.group()
        members = pod.placed_members()
        assert group and members
        if group.value == "rejected":
            counts = f"{members.count()} {proposals.pending().len()} {proposals.needed()}"
            proposals.reject_group(f"{group.name} {group.kind} {group.minimum} {counts}")
        if group.value == "demanding":
            proposals.require_members([2])
        proposals.domain("zone 1", (node for node in nodes if node.label("zone") == "zone-1"), at_most=1)
        proposals.domain("zone 2", (node for node in nodes if node.label("zone") == "zone-2"))


def check_in_parts(verdicts: Verdicts) -> None:
    runs = 0

    def rule(node: Node) -> Rejection | None:
        nonlocal runs
        runs += 1
        zone = node.label("zone")
        if zone == "zone-1":
            return Rejection("in zone-1", detail=lambda: str(node.allocatable("cpu")))
        if zone is None and node.count(Pods.all()) > 0:
            return Rejection("has pods", preemption_may_help=True)
        return None

    verdicts.check(rule)
    wasched.log(f"the rule ran {runs} times")


def log_pods(pod: Pod) -> None:
    replicas = pod.replicas()
    counts = f"{replicas.count()} {replicas.count_by('zone')['zone-1']} {replicas.count_on('zone', 'zone-2')}"
    of_app = Pods.all().with_label("app", "web").request("cpu")
    of_namespace = Pods.in_namespace("default").request("cpu")
    team = Object.get("Namespace", "", "default").field("/metadata/labels/team")
    wasched.log(f"{pod.workload()} {counts} {of_app} {of_namespace} {team}")


async def pass_later(node: Node) -> None:
    pass


# Rules that a type checker would refuse, or whose scores are out of range.
SLIPS: dict[str, Any] = {
    "async": pass_later,
    "boolean": lambda node: node.label("zone") is None,
    "fraction": lambda _: 0.5,
    "large": lambda _: 300,
}


def describe(node: Node) -> str:
    taint = node.taints[0].key if node.taints else None
    texts = (node.name, node.label("zone"), node.annotation("note"), node.field("/metadata/name"), taint)
    return " ".join(text or "-" for text in texts) + f" {node.allocatable('cpu')} {node.requested('cpu')}"
