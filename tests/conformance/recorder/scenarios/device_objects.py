"""Device classes, slices and claims of resource.k8s.io/v1, for the two families of device cases."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any, TypeVar

from testcluster.manifests import (
    INSTANCE_TYPE,
    ZONE,
    Json,
    cel_selectors,
    expression,
    labels_of,
    manifest,
    name_of,
    new_device,
    new_request,
    refer_to_claim,
)

from .case import SHAPES, Case

T = TypeVar("T")

API = "resource.k8s.io/v1"
GPU = "gpu.example.com"
NIC = "nic.example.com"
FPGA = "fpga.example.com"
LICENCE = "licence.example.com"
FABRIC = "fabric.example.com"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
PROTECTION = "resource.kubernetes.io/delete-protection"
SPOT = {"key": "spot", "effect": "PreferNoSchedule"}
TINY = {"cpu": "10m", "memory": "16Mi"}

SMALL = "aster-16"
MEDIUM = "aster-24"
LARGE = "birch-80"
# Model: memory, attributes. Units, versions and letter case are such that comparing them as text goes wrong.
MODELS: dict[str, tuple[str, Json]] = {
    SMALL: ("16Gi", {"cores": 40, "ecc": False, "firmware": {"version": "1.9.3"}}),
    MEDIUM: ("24564Mi", {"cores": 58, "ecc": True, "firmware": {"version": "1.10.0"}, f"{FABRIC}/tier": 1}),
    "birch-40": ("40G", {"cores": 108, "ecc": True, "firmware": {"version": "2.0.0-rc.1"}, "link": "ring"}),
    LARGE: ("80Gi", {"cores": 132, "ecc": True, "firmware": {"version": "2.0.0"}, "link": "mesh"}),
    "Cedar-96": ("96G", {"cores": 96, "ecc": False, "firmware": {"version": "10.1.0"}, f"{FABRIC}/tier": 2}),
}

# Pieces of CEL.
ATTRIBUTES = f"device.attributes['{GPU}']"
MEMORY = f"device.capacity['{GPU}'].memory"
IS_SMALL = f"{MEMORY}.isLessThan(quantity('20Gi'))"
IS_MEDIUM = f"{ATTRIBUTES}.model == '{MEDIUM}'"
IS_LARGE = f"{MEMORY}.compareTo(quantity('80Gi')) >= 0"
UNGUARDED = f"{ATTRIBUTES}.link == 'mesh'"


def named_devices(case: Case, prefix: str, attributes: Sequence[Json]) -> list[Json]:
    """Their names are in no order, so that the first in a slice is seldom the first by name."""
    numbers = case.rng.sample(range(16), len(attributes))
    return [new_device(f"{prefix}-{number}", each) for number, each in zip(numbers, attributes, strict=True)]


def new_gpus(case: Case, models: Sequence[str], key: str = "", values: Sequence[object] = ()) -> list[Json]:
    """One GPU of each of `models`, with attribute `key` set to the corresponding one of `values`."""
    extras = [{key: value} for value in values] or [{}] * len(models)
    attributes = [{"model": model, **MODELS[model][1], **extra} for model, extra in zip(models, extras, strict=True)]
    gpus = named_devices(case, "gpu", attributes)
    for gpu, model in zip(gpus, models, strict=True):
        gpu["capacity"] = {"memory": {"value": MODELS[model][0]}}
    return gpus


def add_slice(case: Case, driver: str, devices: Sequence[Json], reach: Json, **pool: Any) -> Json:
    spec = {"driver": driver, "pool": {"generation": 1, "resourceSliceCount": 1, **pool}, "devices": list(devices)}
    return case.add(manifest(API, "ResourceSlice", case.fresh_name("slice"), spec=spec | reach))


def add_local_slice(case: Case, node: Json, devices: Sequence[Json], driver: str = GPU, **pool: Any) -> Json:
    return add_slice(case, driver, devices, {"nodeName": name_of(node)}, **{"name": name_of(node), **pool})


def add_zonal_slice(case: Case, zone: str, count: int) -> Json:
    selector = {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", zone)]}]}
    return add_slice(
        case, FPGA, named_devices(case, "fpga", [{}] * count), {"nodeSelector": selector}, name=f"racks/{zone}"
    )


def add_nics(case: Case, node: Json, roots: Sequence[str | None] = (None, None)) -> Json:
    return add_local_slice(case, node, named_devices(case, "nic", [{PCIE_ROOT: root} for root in roots]), NIC)


def add_class(case: Case, driver: str = GPU, *expressions: str, **fields: Any) -> str:
    name = case.fresh_name("special") if expressions else driver
    spec = {"selectors": cel_selectors(f"device.driver == '{driver}'", *expressions), **fields}
    return name_of(case.add(manifest(API, "DeviceClass", name, spec=spec)))


def first_of(name: str, *requests: Json) -> Json:
    return {"name": name, "firstAvailable": [{"name": request["name"], **request["exactly"]} for request in requests]}


def add_claim(case: Case, *requests: Json, name: str = "", **fields: Any) -> Json:
    spec = {"devices": {"requests": list(requests), **fields}}
    return case.add(manifest(API, "ResourceClaim", name or case.fresh_name("claim"), "default", spec=spec))


def use(pod: Json, claim: Json) -> None:
    refer_to_claim(pod, name_of(claim), resourceClaimName=name_of(claim))


def demand(case: Case, *requests: Json, **fields: Any) -> Json:
    claim = add_claim(case, *requests, **fields)
    use(case.pod, claim)
    return claim


def add_allocated_claim(case: Case, source: Json, devices: Sequence[Json], **fields: Any) -> Json:
    """A claim that has `devices` of the slice `source`, as kube-scheduler would have left it."""
    spec = source["spec"]
    claim = add_claim(case, new_request("held", add_class(case, spec["driver"]), count=len(devices), **fields))
    result = {"request": "held", "driver": spec["driver"], "pool": spec["pool"]["name"], **fields}
    allocation: Json = {"devices": {"results": [{**result, "device": device["name"]} for device in devices]}}
    if "nodeName" in spec:
        term = {"matchFields": [expression("metadata.name", "In", spec["nodeName"])]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
    elif "nodeSelector" in spec:
        allocation["nodeSelector"] = spec["nodeSelector"]
    claim["metadata"]["finalizers"] = [PROTECTION]
    claim["status"] = {"allocation": allocation}
    return claim


def occupy(case: Case, node: Json, source: Json, devices: Sequence[Json], **fields: Any) -> Json:
    """Gives `devices` to a pod on `node`, and returns its claim. The recorder fills in the pod's uid."""
    claim = add_allocated_claim(case, source, devices, **fields)
    pod = case.place(node, "trainer", dict(TINY))
    use(pod, claim)
    claim["status"]["reservedFor"] = [{"resource": "pods", "name": name_of(pod), "uid": "unassigned"}]
    return claim


def devices_of(source: Json) -> list[Json]:
    devices: list[Json] = source["spec"]["devices"]
    return devices


def stagger(case: Case) -> list[Json]:
    """Loads each node to a different degree, since devices can be compared only where one node is the best."""
    case.pod["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "50m", "memory": "64Mi"}
    for rank, node in enumerate(case.rng.sample(case.nodes, len(case.nodes))):
        cores, gibibytes = SHAPES[labels_of(node)[INSTANCE_TYPE]]
        if permille := 800 * rank // len(case.nodes):
            case.place(node, "batch", {"cpu": f"{cores * permille}m", "memory": f"{gibibytes * permille}Mi"})
    return case.rng.sample(case.nodes, len(case.nodes))


def deal(case: Case, fitting: Sequence[T], unfit: Sequence[T], tight: bool = False) -> list[tuple[Json, T]]:
    """Pairs each node with a layout. Both sorts occur, unless `tight` leaves only the unfit."""
    first, *others = case.rng.sample(fitting, len(fitting))
    last, *rest = case.rng.sample(unfit, len(unfit))
    rest += [] if tight else others
    layouts = [*([] if tight else [first]), last, *case.rng.sample(rest, len(rest))]
    return list(zip(stagger(case), cycle(layouts)))
