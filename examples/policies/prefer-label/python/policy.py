"""Prefers, or requires, nodes that carry a label."""

from dataclasses import dataclass

from wasched import Nodes, Pod, Verdicts, rows_are_independent


@dataclass
class Policy:
    # The policy's arguments.
    label: str
    value: str
    required: bool = False

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None:
        rows_are_independent()
        if self.required:
            for node in nodes:
                if node.label(self.label) != self.value:
                    verdicts.reject(node, "node(s) didn't have the required label")

    def score(self, pod: Pod, nodes: Nodes) -> list[int]:
        rows_are_independent()
        return [100 if node.label(self.label) == self.value else 0 for node in nodes]
