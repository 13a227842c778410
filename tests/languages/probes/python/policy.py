"""See ../cases.yaml."""

import random
import time
from dataclasses import dataclass

import wasched
from wasched import Effects, Node, Nodes, ObjectName, Objects, Pod, PodQuery, PolicyError, Verdicts


@dataclass
class Policy:
    act: str
    text: str = ""
    number: int = 0
    zones: list[str] | None = None

    def validate(self) -> None:
        if self.act == "invalid":
            raise PolicyError("no such act")

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None:
        cpu = pod.request_or("cpu", 0)
        match self.act:
            case "read":
                detail = f"{pod.label('app')} {pod.annotation('owner')} {pod.field('/spec/schedulerName')} {cpu}"
                for node in nodes:
                    verdicts.reject(node, describe(node), detail=detail, preemption_may_help=node.requested("cpu") > 0)
            case "twice":
                for node in nodes:
                    for turn in range(2):
                        verdicts.reject(node, "odd" if (node.row + turn) % 2 else "even")
            case "veto":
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

    def score(self, pod: Pod, nodes: Nodes) -> list[int] | None:
        if self.act == "overflow":
            return [300 for _ in nodes]
        if self.act != "fit":
            return None
        wasched.rows_are_independent()
        cpu = pod.request_or("cpu", 0)
        return [max(0, 100 - 100 * (node.requested("cpu") + cpu) // node.allocatable("cpu")) for node in nodes]

    def reserve(self, pod: Pod, node: Node, effects: Effects) -> None:
        effects.annotate_pod("example.com/node", node.name)


def describe(node: Node) -> str:
    taint = node.taints[0].key if node.taints else None
    texts = (node.name, node.label("zone"), node.annotation("note"), node.field("/metadata/name"), taint)
    return " ".join(text or "-" for text in texts) + f" {node.allocatable('cpu')} {node.requested('cpu')}"
