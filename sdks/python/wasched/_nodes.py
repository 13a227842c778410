"""`Nodes`, whose columns are fetched on first use, and `Node`, which is one row of them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, TypeVar

from wit_world.imports import cluster
from wit_world.imports.types import Taint

from . import _columns
from ._parts import Parts
from ._pods import Pods
from ._scores import Scores

_T = TypeVar("_T")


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

    def field_json(self, pointer: str) -> str | None:
        """As `field`, but a string keeps its quotes, so that `"8"` and `8` can be told apart."""
        return self.nodes._json_fields[pointer][self.row]

    def json(self, pointer: str) -> Any:
        """Any field, as `json.loads` gives it. None if it is absent."""
        return json.loads(self.field_json(pointer) or "null")

    def published(self, key: str) -> str | None:
        """What another policy says of the node. The policy's `describe` must call `needs_published(key)`."""
        return self.nodes._published[key][self.row]

    def count(self, pods: Pods) -> int:
        """How many of `pods` are on the node."""
        return self.nodes._counts[pods][self.row]

    def allocatable(self, resource: str) -> int:
        """How much of a resource the node offers to pods."""
        return self.nodes._allocatable[resource][self.row]

    def requested(self, resource: str) -> int:
        """How much of a resource the node's residents request."""
        return self.nodes._requested[resource][self.row]


class _PartNode(Node):
    """The node that a rule is given. It overrides every read of `Node`, so that each splits the parts."""

    __slots__ = ("_part", "_parts")

    def __init__(self, nodes: Nodes, parts: Parts, part: int) -> None:
        self.nodes = nodes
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
        parts, by_part = self._decide(rule)
        return Scores(parts, by_part)

    def _decide(self, rule: Callable[[Node], _T]) -> tuple[Parts, list[_T]]:
        """Runs `rule` once for each part. Returns the parts, and the rule's answer for each."""
        parts = Parts(self.raw, self._length)
        answers: list[_T] = []
        try:
            while (part := len(answers)) < parts.count:
                parts.current = part
                answers.append(rule(_PartNode(self, parts, part)))
        finally:
            parts.current = None
        return parts, answers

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
