"""Sorts nodes into parts that a rule cannot tell apart, by splitting a `partition` as the rule reads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from wit_world.imports import cluster

from . import _columns

_T = TypeVar("_T")

# Up to here, the calls to the host that a partition takes cost more than they save.
_FEW = 4
_ESCAPED = "a rule's node stands for many nodes, and can be read only until the rule returns; loop over `nodes` instead"


class Parts:
    """Some nodes while a rule goes through their parts. Without a `partition`, each row is a part."""

    def __init__(self, raw: cluster.Nodes, row_count: int) -> None:
        self.raw = raw
        self.partition = cluster.Partition(raw) if row_count > _FEW else None
        # How many parts there are. It grows as the rule reads.
        self.count = 1 if self.partition else row_count
        # The part that the rule is deciding. Those before it are never split again.
        self.current: int | None = None
        self._row_count = row_count
        # A value for each part that there was when the column was fetched. A split changes none of them.
        self._columns: dict[tuple[object, object], Sequence[Any]] = {}
        # The row of each part, once every row that is left has a part of its own.
        self._rows: dict[int, int] = {}

    @cached_property
    def published(self) -> _columns.Column[str | None]:
        return _columns.published(self.raw)

    def index(self) -> Sequence[int]:
        """For each row, its part."""
        return self.partition.index() if self.partition else range(self.count)

    def read(self, part: int, column: _columns.Column[_T], key: object) -> _T:
        """The value that all of a part's nodes have, once those that differ from its first have left it."""
        if part != self.current:
            raise RuntimeError(_ESCAPED)
        values: Sequence[_T] = self._columns.get((column, key), ())
        if part >= len(values):
            if self.partition and not values:
                self.count = column.split(self.partition, part, key)
            firsts = self.partition.firsts() if self.partition else self.raw
            values = self._columns[column, key] = column.fetch(firsts, key)
        return values[part]

    def only_row_of(self, part: int) -> int:
        """Gives every row that is left a part of its own, and returns the row of `part`."""
        if part != self.current:
            raise RuntimeError(_ESCAPED)
        if not self._rows:
            rows = range(self._row_count)
            if self.partition:
                self.count = self.partition.split_by_values(part, list(rows))
            self._rows = dict(zip(self.index(), rows, strict=True))
        return self._rows[part]
