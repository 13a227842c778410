"""One node, as a row of columns."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wit_world.imports.types import Taint

from ._pods import Pods

if TYPE_CHECKING:
    from ._nodes import Nodes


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
