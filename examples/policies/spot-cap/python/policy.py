"""Caps how many replicas of a workload run on spot nodes."""

from dataclasses import dataclass

from wasched import Nodes, Pod, Verdicts, rows_are_independent

CAPACITY = "example.com/capacity"


@dataclass
class Policy:
    max: int
    """How many replicas of one workload may be on spot nodes."""

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None:
        rows_are_independent()
        if pod.replicas().count_on(CAPACITY, "spot") >= self.max:
            full = "node(s) were spot, and the workload is at its cap"
            verdicts.check(lambda node: full if node.label(CAPACITY) == "spot" else None)
