"""Prefers, or requires, nodes that carry a label."""

from dataclasses import dataclass

from wasched import Node, Nodes, Pod, Scores, Verdicts, rows_are_independent


@dataclass
class Policy:
    # The policy's arguments.
    label: str
    """The key of a node label."""
    value: str
    """The value that nodes should have for it."""
    required: bool = False
    """Whether other nodes are rejected, and not only ranked lower."""

    def is_on(self, node: Node) -> bool:
        return node.label(self.label) == self.value

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None:
        rows_are_independent()
        if self.required:
            # A rule runs once for each distinct set of the values that it reads, however many nodes there are.
            verdicts.check(lambda node: None if self.is_on(node) else "node(s) didn't have the required label")

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        rows_are_independent()
        return nodes.scores(lambda node: 100 if self.is_on(node) else 0)
