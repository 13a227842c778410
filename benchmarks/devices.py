"""GPUs as devices, and a fleet with ten on each node, whose pods take one each through a claim of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from benchmarks import workloads
from testcluster.api_client import ApiClient
from testcluster.manifests import (
    Json,
    cel_selectors,
    manifest,
    name_of,
    new_device,
    new_request,
    owner_reference,
    refer_to_claim,
)

API = "resource.k8s.io/v1"
GPU = "gpu.example.com"
PER_NODE = 10
TEMPLATE = "one-gpu"
# The name of the claim within a pod's spec.
CLAIM = "gpu"


def nodes(count: int, seed: int) -> list[Json]:
    """The nodes have no taints, so that the pods can take every device."""
    return [node | {"spec": {}} for node in workloads.nodes(count, seed)]


def pods(count: int, scheduler_name: str, seed: int) -> list[Json]:
    manifests = workloads.pods("basic", count, scheduler_name, seed)
    for pod in manifests:
        refer_to_claim(pod, CLAIM, resourceClaimTemplateName=TEMPLATE)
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


def faults(api: ApiClient, bound: Sequence[Json]) -> dict[str, int]:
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
        "devices given twice": sum(count > 1 for count in holders.values()),
        "pods bound without their device": sum(
            pools.get(pod["metadata"]["uid"]) != [pod["spec"]["nodeName"]] for pod in bound
        ),
    }


def _request() -> Json:
    return new_request("gpu", GPU)
