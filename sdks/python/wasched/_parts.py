"""Runs a rule once for each set of nodes that it cannot tell apart, by splitting a `partition` as the rule reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from wit_world.imports import cluster
from wit_world.imports.types import Taint

from . import _columns
from ._node import Node
from ._pods import Pods

if TYPE_CHECKING:
    from ._nodes import Nodes

_T = TypeVar("_T")

# Up to here, the calls to the host that a partition takes cost more than they save.
_FEW = 4
_ESCAPED = "a rule's node stands for many nodes, and can be read only until the rule returns; loop over `nodes` instead"


class Parts:
    """Some nodes while a rule goes through their parts. Without a `partition`, each row is a part."""

    def __init__(self, nodes: Nodes) -> None:
        rows = len(nodes)
        self.nodes = nodes
        self.partition = cluster.Partition(nodes.raw) if rows > _FEW else None
        self._count = 1 if self.partition else rows
        # The part that the rule is deciding. Those before it are never split again.
        self._current: int | None = None
        # A value for each part that there was when the column was fetched. A split changes none of them.
        self._columns: dict[tuple[object, object], Sequence[Any]] = {}
        # The row of each part, once every row that is left has a part of its own.
        self._rows: dict[int, int] = {}

    @cached_property
    def published(self) -> _columns.Column[str | None]:
        return _columns.published(self.nodes.raw)

    def decide(self, rule: Callable[[Node], _T]) -> list[_T]:
        """The rule's answer for each part."""
        answers: list[_T] = []
        try:
            while (part := len(answers)) < self._count:
                self._current = part
                answers.append(rule(_PartNode(self, part)))
        finally:
            self._current = None
        return answers

    def index(self) -> Sequence[int]:
        """For each row, its part."""
        return self.partition.index() if self.partition else range(self._count)

    def read(self, part: int, column: _columns.Column[_T], key: object) -> _T:
        """The value that all of a part's nodes have, once those that differ from its first have left it."""
        if part != self._current:
            raise RuntimeError(_ESCAPED)
        values: Sequence[_T] = self._columns.get((column, key), ())
        if part >= len(values):
            if self.partition and not values:
                self._count = column.split(self.partition, part, key)
            firsts = self.partition.firsts() if self.partition else self.nodes.raw
            values = self._columns[column, key] = column.fetch(firsts, key)
        return values[part]

    def only_row_of(self, part: int) -> int:
        """Gives every row that is left a part of its own, and returns the row of `part`."""
        if part != self._current:
            raise RuntimeError(_ESCAPED)
        if not self._rows:
            rows = range(len(self.nodes))
            if self.partition:
                self._count = self.partition.split_by_values(part, list(rows))
            self._rows = dict(zip(self.index(), rows, strict=True))
        return self._rows[part]


class _PartNode(Node):
    """The node that a rule is given. It overrides every read of `Node`, so that each splits the parts."""

    __slots__ = ("_part", "_parts")

    def __init__(self, parts: Parts, part: int) -> None:
        self.nodes = parts.nodes
        self._parts = parts
        self._part = part

    @property
    def row(self) -> int:  # type: ignore[override]
        return self._parts.only_row_of(self._part)

    @property
    def name(self) -> str:
        return self._parts.read(self._part, _columns.NAME, "/metadata/name")

    @property
    def taints(self) -> Sequence[Taint]:
        return self._parts.read(self._part, _columns.TAINTS, "/spec/taints")

    def label(self, key: str) -> str | None:
        return self._parts.read(self._part, _columns.LABEL, key)

    def annotation(self, key: str) -> str | None:
        return self._parts.read(self._part, _columns.ANNOTATION, key)

    def field(self, pointer: str) -> str | None:
        return self._parts.read(self._part, _columns.FIELD, pointer)

    def field_json(self, pointer: str) -> str | None:
        return self._parts.read(self._part, _columns.JSON_FIELD, pointer)

    def published(self, key: str) -> str | None:
        return self._parts.read(self._part, self._parts.published, key)

    def count(self, pods: Pods) -> int:
        return self._parts.read(self._part, _columns.COUNT, pods)

    def allocatable(self, resource: str) -> int:
        return self._parts.read(self._part, _columns.ALLOCATABLE, resource)

    def requested(self, resource: str) -> int:
        return self._parts.read(self._part, _columns.REQUESTED, resource)
