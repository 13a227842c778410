"""A predicate's answer."""

from collections import defaultdict

from wit_world.imports import context, predicate_types

from ._nodes import Node, Nodes


class Verdicts:
    """Collects a predicate's answer. Nodes that nothing rejects pass."""

    def __init__(self, raw: predicate_types.Verdicts, batch: Nodes) -> None:
        self.raw = raw
        """The contract's `verdicts`, for `only`, `capacity` and rejecting by row."""
        self._batch = batch
        self._wants_detail = context.wants_detail()
        self._rejections: dict[int, int] = {}
        # Rows by how many rejections they had before, so that each row's reasons reach the host in the order given.
        self._groups: defaultdict[tuple[int, str, bool], list[int]] = defaultdict(list)

    def reject(self, node: Node, reason: str, *, detail: str | None = None, preemption_may_help: bool = False) -> None:
        """Rejects a node of the batch. One that is rejected again gathers the reasons.

        The reason is shown after a count, as in `3 node(s) lacked a required label`. Keep names and numbers for
        `detail`, so that equal reasons add up.
        """
        if node.nodes is not self._batch:
            raise ValueError("only nodes of the batch that `filter` was given can be rejected")
        row = node.row
        earlier = self._rejections.get(row, 0)
        self._rejections[row] = earlier + 1
        self._groups[earlier, reason, preemption_may_help].append(row)
        if self._wants_detail and detail is not None:
            self.raw.detail(row, detail)

    def reject_pod(self, reason: str, *, preemption_may_help: bool = False) -> None:
        """Rejects the pod on every node."""
        self.raw.reject_pod([reason], preemption_may_help)

    def _send(self) -> None:
        for (_, reason, preemption_may_help), rows in sorted(self._groups.items()):
            self.raw.reject(rows, [reason], preemption_may_help)
