"""Nodes, as columns that are fetched on first use, and as single rows of those columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import TypeVar

from wit_world.imports import cluster
from wit_world.imports.types import Taint, TextColumn

_T = TypeVar("_T")


class _Columns(dict[str, Sequence[_T]]):
    """Columns by key. Only a key's first use leaves the dictionary's own code, which matters once per node."""

    def __init__(self, fetch: Callable[[str], Sequence[_T]]) -> None:
        self._fetch = fetch

    def __missing__(self, key: str) -> Sequence[_T]:
        column = self[key] = self._fetch(key)
        return column


def _texts(column: TextColumn) -> list[str | None]:
    return list(map(column.values.__getitem__, column.index))


class Nodes:
    """Some nodes of the cluster. Iterating gives each `Node`."""

    def __init__(self, raw: cluster.Nodes) -> None:
        self.raw = raw
        """The contract's `nodes`, for whole columns and for every read that `Node` lacks."""
        self._labels = _Columns(lambda key: _texts(raw.label(key)))
        self._annotations = _Columns(lambda key: _texts(raw.annotation(key)))
        self._fields = _Columns(lambda pointer: _texts(raw.field(pointer)))
        self._allocatable = _Columns(raw.allocatable)
        self._requested = _Columns(raw.requested)

    @classmethod
    def all(cls) -> Nodes:
        """The whole cluster, sorted by name, for rules that span nodes."""
        return cls(cluster.Nodes.all())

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
        column = self.raw.taints()
        return list(map(column.values.__getitem__, column.index))


class Node:
    """One row of `Nodes`. Each read fetches its whole column the first time that any row asks.

    Amounts are in millicores for `cpu`, and in whole units for other resources.
    """

    __slots__ = ("nodes", "row")

    def __init__(self, nodes: Nodes, row: int) -> None:
        self.nodes = nodes
        self.row = row

    @property
    def name(self) -> str:
        """The node's name."""
        return self.nodes._names[self.row]

    @property
    def taints(self) -> Sequence[Taint]:
        """The node's taints."""
        return self.nodes._taints[self.row]

    def label(self, key: str) -> str | None:
        """The value of a label."""
        return self.nodes._labels[key][self.row]

    def annotation(self, key: str) -> str | None:
        """The value of an annotation."""
        return self.nodes._annotations[key][self.row]

    def field(self, pointer: str) -> str | None:
        """Any field, by JSON Pointer: a string as itself, other values as JSON."""
        return self.nodes._fields[pointer][self.row]

    def allocatable(self, resource: str) -> int:
        """How much of a resource the node offers to pods."""
        return self.nodes._allocatable[resource][self.row]

    def requested(self, resource: str) -> int:
        """How much of a resource the node's residents request."""
        return self.nodes._requested[resource][self.row]
