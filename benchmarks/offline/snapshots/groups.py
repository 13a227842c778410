"""Annotates pending pods with the group that the timer reports them in."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from benchmarks.manifests import (
    pod,
)
from testcluster.manifests import (
    Json,
)

PLAIN = "plain"


def timed(group: str, count: int, make: Callable[[str, int], Json]) -> Iterator[Json]:
    """Yields the pods of a group. `make` takes a pod's name and its number within the group."""
    for index in range(count):
        made = make(f"{group.replace(' ', '-').replace(',', '')}-{index}", index)
        made["metadata"].setdefault("annotations", {})["bench/group"] = group
        yield made


def plain(count: int) -> Iterator[Json]:
    """The pods that the other groups of a snapshot are compared with."""
    return timed(PLAIN, count, lambda name, _: pod(name, "plain"))
