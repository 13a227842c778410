"""A fleet with ten GPUs on each node, and pods that take one each through a claim of their own, for tools/race."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import workloads
from api_client import ApiClient, Json
from casegen.device_objects import API, GPU, cel_selectors, new_device, new_request, refer
from casegen.manifests import manifest, name_of, owner_reference

NODES = 500
PER_NODE = 10
TEMPLATE = "one-gpu"
# What a pod calls its claim.
CLAIM = "gpu"


def nodes(count: int, seed: int) -> list[Json]:
    """They have no taints, so that the pods can take every device."""
    return [node | {"spec": {}} for node in workloads.nodes(count, seed)]


def pods(count: int, scheduler_name: str, seed: int) -> list[Json]:
    manifests = workloads.pods("basic", count, scheduler_name, seed)
    for pod in manifests:
        refer(pod, CLAIM, resourceClaimTemplateName=TEMPLATE)
    return manifests


def objects(fleet: Sequence[Json]) -> list[Json]:
    """The class, the pods' template, and a slice for each node."""
    gpus = [gpu(index, 80) for index in range(PER_NODE)]
    slices = [made for node in fleet for made in pool(name_of(node), {"devices": gpus})]
    return [device_class(), template(TEMPLATE, _request()), *slices]


def device_class() -> Json:
    return manifest(API, "DeviceClass", GPU, spec={"selectors": cel_selectors(f"device.driver == '{GPU}'")})


def template(name: str, request: Json) -> Json:
    return manifest(API, "ResourceClaimTemplate", name, "default", spec={"spec": {"devices": {"requests": [request]}}})


def gpu(index: int, gibibytes: int) -> Json:
    device = new_device(f"gpu-{index}", {"index": index, "model": f"model-{gibibytes}"})
    return device | {"capacity": {"memory": {"value": f"{gibibytes}Gi"}}}


def pool(node: str, *contents: Json) -> list[Json]:
    """A node's slices, one for each of `contents`."""
    spec = {
        "driver": GPU,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": len(contents)},
    }
    return [manifest(API, "ResourceSlice", f"{node}-{index}", spec=spec | own) for index, own in enumerate(contents)]


def generate_claim(api: ApiClient, pod: Json) -> None:
    """Does for a stored pod what the claim controller would, since none runs."""
    name = f"{name_of(pod)}-{CLAIM}"
    claim = manifest(API, "ResourceClaim", name, "default", spec={"devices": {"requests": [_request()]}})
    claim["metadata"]["annotations"] = {"resource.kubernetes.io/pod-claim-name": CLAIM}
    claim["metadata"]["ownerReferences"] = [owner_reference(pod) | {"uid": pod["metadata"]["uid"]}]
    api.create(claim)
    api.patch_status(pod, {"resourceClaimStatuses": [{"name": CLAIM, "resourceClaimName": name}]})


def faults(api: ApiClient, bound: Sequence[Json]) -> Json:
    """Counts the devices that several claims have, and the pods that have not reserved one device of their node."""
    holders: Counter[tuple[str, str]] = Counter()
    pools: dict[str, list[str]] = {}
    for claim in api.request("GET", f"/apis/{API}/resourceclaims")["items"]:
        status = claim.get("status", {})
        results = status["allocation"]["devices"]["results"] if "allocation" in status else []
        holders.update((result["pool"], result["device"]) for result in results)
        for user in status.get("reservedFor", []):
            pools[user["uid"]] = [result["pool"] for result in results]
    return {
        "devices_given_twice": sum(count > 1 for count in holders.values()),
        "pods_without_device": sum(pools.get(pod["metadata"]["uid"]) != [pod["spec"]["nodeName"]] for pod in bound),
    }


def _request() -> Json:
    return new_request("gpu", GPU)
