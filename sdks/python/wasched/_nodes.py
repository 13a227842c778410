"""Nodes, as columns that are fetched on first use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, TypeVar

from wit_world.imports import cluster
from wit_world.imports.types import Taint

from . import _columns
from ._node import Node
from ._parts import Parts
from ._scores import Scores

_T = TypeVar("_T")


class _Fetched(dict[Any, Sequence[_T]]):
    """Columns by key. Only a key's first use leaves the dictionary's own code, which matters once per node."""

    def __init__(self, raw: cluster.Nodes, column: _columns.Column[_T]) -> None:
        self._raw = raw
        self._column = column

    def __missing__(self, key: Any) -> Sequence[_T]:
        values = self[key] = self._column.fetch(self._raw, key)
        return values


class Nodes:
    """Some nodes of the cluster. Iterating gives each `Node`, for rules that span nodes.

    A rule about one node costs far less through `scores` or `Verdicts.check`.
    """

    def __init__(self, raw: cluster.Nodes) -> None:
        self.raw = raw
        """The contract's `nodes`, for whole columns and for every read that `Node` lacks."""
        self._labels = _Fetched(raw, _columns.LABEL)
        self._annotations = _Fetched(raw, _columns.ANNOTATION)
        self._fields = _Fetched(raw, _columns.FIELD)
        self._json_fields = _Fetched(raw, _columns.JSON_FIELD)
        self._counts = _Fetched(raw, _columns.COUNT)
        self._allocatable = _Fetched(raw, _columns.ALLOCATABLE)
        self._requested = _Fetched(raw, _columns.REQUESTED)

    @classmethod
    def all(cls) -> Nodes:
        """The whole cluster, sorted by name, for rules that span nodes."""
        return cls(cluster.Nodes.all())

    def scores(self, rule: Callable[[Node], int]) -> Scores:
        """Scores these nodes by a rule about one node, which returns a whole number.

        The rule runs once for each distinct set of the values that it reads of a node. So it must depend on nothing
        else that changes, such as how often it has run, and its node can be read only until it returns.
        """
        parts = Parts(self)
        return Scores(parts, parts.decide(rule))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Node]:
        return map(Node, repeat(self), range(self._length))

    def __getitem__(self, row: int) -> Node:
        return Node(self, range(self._length)[row])

    @cached_property
    def _length(self) -> int:
        return self.raw.len()

    @cached_property
    def _names(self) -> Sequence[str]:
        return self.raw.names()

    @cached_property
    def _taints(self) -> Sequence[Sequence[Taint]]:
        return _columns.TAINTS.fetch(self.raw, None)

    @cached_property
    def _published(self) -> _Fetched[str | None]:
        return _Fetched(self.raw, _columns.published(self.raw))
