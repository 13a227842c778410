"""Pending pods that are timed together."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from api_client import Json

PLAIN = "plain"


def pod(name: str, app: str, cpu: str = "100m", **spec: object) -> Json:
    requests = {"cpu": cpu, "memory": "128Mi"}
    containers = [{"name": "main", "image": "example.com/app-0:1", "resources": {"requests": requests}}]
    metadata = {"name": name, "namespace": "default", "labels": {"app": app}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def timed(group: str, count: int, make: Callable[[str, int], Json]) -> Iterator[Json]:
    """`make` takes a pod's name and its number within the group."""
    for index in range(count):
        made = make(f"{group.replace(' ', '-').replace(',', '')}-{index}", index)
        made["metadata"].setdefault("annotations", {})["bench/group"] = group
        yield made


def plain(count: int) -> Iterator[Json]:
    """The pods that the other groups of a snapshot are compared with."""
    return timed(PLAIN, count, lambda name, _: pod(name, "plain"))
