"""The columns of nodes: how each is fetched, and how a partition is split by it."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from wit_world.imports.cluster import Nodes, Partition
from wit_world.imports.types import Taint, TaintColumn, TextColumn

from ._object import escape_key

_T = TypeVar("_T")


class Column(Generic[_T]):
    """A sort of column. Both functions end with what picks one of the sort, such as a label's key."""

    def __init__(
        self, fetch: Callable[[Nodes, Any], Sequence[_T]], split: Callable[[Partition, int, Any], int]
    ) -> None:
        self.fetch = fetch
        self.split = split


def _by_row(column: TextColumn | TaintColumn) -> list[Any]:
    return list(map(column.values.__getitem__, column.index))


def _split_by_annotation(partition: Partition, start: int, key: str) -> int:
    return partition.split_by_field(start, f"/metadata/annotations/{escape_key(key)}")


NAME: Column[str] = Column(lambda nodes, _: nodes.names(), Partition.split_by_field)
TAINTS: Column[Sequence[Taint]] = Column(lambda nodes, _: _by_row(nodes.taints()), Partition.split_by_field)
LABEL: Column[str | None] = Column(lambda nodes, key: _by_row(nodes.label(key)), Partition.split_by_label)
ANNOTATION: Column[str | None] = Column(lambda nodes, key: _by_row(nodes.annotation(key)), _split_by_annotation)
FIELD: Column[str | None] = Column(lambda nodes, at: _by_row(nodes.field(at)), Partition.split_by_field)
JSON_FIELD: Column[str | None] = Column(lambda nodes, at: _by_row(nodes.field_json(at)), Partition.split_by_field)
ALLOCATABLE: Column[int] = Column(Nodes.allocatable, Partition.split_by_allocatable)
REQUESTED: Column[int] = Column(Nodes.requested, Partition.split_by_requested)
COUNT: Column[int] = Column(
    lambda nodes, pods: nodes.count_pods(pods.query),
    lambda partition, start, pods: partition.split_by_count(start, pods.query),
)


def published(whole: Nodes) -> Column[str | None]:
    """A partition cannot read this column itself, so it is handed the values of the nodes that it was made of."""
    return Column(
        lambda nodes, key: _by_row(nodes.published(key)),
        lambda partition, start, key: partition.split_by_values(start, whole.published(key).index),
    )
