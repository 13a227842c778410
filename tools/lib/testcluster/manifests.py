"""Constructors for the pieces of Kubernetes objects that both benchmarks and conformance cases use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def manifest(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Json:
    metadata = {"name": name} if namespace is None else {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def as_list(items: Iterable[Json]) -> Json:
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


def scheduler_config(**fields: Any) -> Json:
    return {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", **fields}


def container(requests: Json, name: str = "main", **fields: Any) -> Json:
    """Resources that cannot be overcommitted get the limit that the API demands for them."""
    limits = {key: value for key, value in requests.items() if "/" in key or key.startswith("hugepages-")}
    return {"name": name, "image": "app:1", "resources": {"requests": requests, "limits": limits}, **fields}


def expression(key: str, operator: str, *values: str) -> Json:
    return {"key": key, "operator": operator, "values": list(values)}


def matching(**labels: str) -> Json:
    return {"matchLabels": labels}


def owner_reference(owner: Json) -> Json:
    """The caller must replace the uid with the one that the API server assigns."""
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner)}
    return {**reference, "uid": "unassigned", "controller": True}


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def labels_of(item: Json) -> dict[str, str]:
    labels: dict[str, str] = item["metadata"].setdefault("labels", {})
    return labels


def affinity_of(pod: Json, kind: str) -> Json:
    affinity: Json = pod["spec"].setdefault("affinity", {}).setdefault(kind, {})
    return affinity


def append(parent: Json, key: str, *items: Any) -> None:
    parent.setdefault(key, []).extend(items)


def terminate(item: Json) -> None:
    item["metadata"]["deletionTimestamp"] = "2025-06-01T00:00:00Z"


def reachable_from(key: str, *values: str) -> Json:
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(key, "In", *values)]}]}}


def new_device(name: str, attributes: Json) -> Json:
    """Attributes are typed by their Python values; those that are None are left out."""
    types = {bool: "bool", int: "int", str: "string"}
    typed = {
        key: value if isinstance(value, dict) else {types[type(value)]: value}
        for key, value in attributes.items()
        if value is not None
    }
    return {"name": name, "attributes": typed}


def cel_selectors(*expressions: str) -> list[Json]:
    return [{"cel": {"expression": text}} for text in expressions]


def new_request(name: str, class_name: str, *expressions: str, count: int | None = 1, **fields: Any) -> Json:
    """A `count` of None asks for all devices that match."""
    amount = {"allocationMode": "All"} if count is None else {"count": count}
    exactly = {"deviceClassName": class_name, "selectors": cel_selectors(*expressions), **amount, **fields}
    return {"name": name, "exactly": exactly}


def refer_to_claim(pod: Json, name: str, **source: str) -> None:
    append(pod["spec"], "resourceClaims", {"name": name, **source})
    append(pod["spec"]["containers"][0]["resources"], "claims", {"name": name})
