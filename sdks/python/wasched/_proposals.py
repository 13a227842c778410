"""A proposer's question and answer."""

from collections.abc import Iterable

from wit_world.imports import proposer_types
from wit_world.imports.cluster import Objects

from ._nodes import Node, Nodes

_NO_LIMIT = 2**32 - 1


class Proposals:
    """Collects the sets of nodes on which a group may be placed. Without any, the group may use every node."""

    def __init__(self, raw: proposer_types.Proposals, batch: Nodes) -> None:
        self.raw = raw
        """The contract's `proposals`, for proposing by row."""
        self._batch = batch

    def pending(self) -> Objects:
        """The members that are to be placed."""
        return self.raw.pending()

    def needed(self) -> int:
        """How many of the pending members must be placed for any to be."""
        return self.raw.needed()

    def domain(self, name: str, nodes: Iterable[Node], *, at_most: int | None = None) -> None:
        """Proposes nodes within which all pending members go. Domains are tried in the order given.

        `name` is for messages, as in `rack r3`. No more than `at_most` members fit there unless pods leave.
        """
        rows = []
        for node in nodes:
            if node.nodes is not self._batch:
                raise ValueError("only nodes that `propose_domains` was given can be proposed")
            rows.append(node.row)
        self.raw.domain(name, rows, _NO_LIMIT if at_most is None else max(0, min(at_most, _NO_LIMIT)))

    def require_members(self, rows: Iterable[int]) -> None:
        """These rows of `pending` must be among the members that are placed."""
        self.raw.require_members(list(rows))

    def reject_group(self, reason: str) -> None:
        """No member is placed, and nobody is evicted."""
        self.raw.reject_group(reason)
