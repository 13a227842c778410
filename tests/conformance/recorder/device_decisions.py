"""The further steps that `decisions` takes to record a case with devices.

kube-scheduler judges a pod as soon as it is queued, when it may not have seen every claim yet. So such a pod starts
with a scheduling gate, which is lifted once the caches are full.
"""

from __future__ import annotations

import json
import time
from collections.abc import Sequence

from recorder.scheduler_log import SchedulerLog
from testcluster.api_client import ApiClient
from testcluster.manifests import Json

CACHES_FULL = "Handlers synced"
OBJECT_CACHED = "Adding object to assume cache"
CLAIM_WRITTEN = "Assumed object"
KEPT_FROM_QUEUE = "Status after running PreEnqueue plugin"
LOG_MODULES = "server=3,scheduling_queue=4"
FILTER_ERROR = 'running "DynamicResources" filter plugin: '

GATES = (
    "DRAPartitionableDevices",
    "DRAConsumableCapacity",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRADeviceBindingConditions",
)
GATES_FLAG = "--feature-gates=" + ",".join(f"{gate}=true" for gate in GATES)
# DeviceTaintRule is served only in this version.
APISERVER_FLAGS = (GATES_FLAG, "--runtime-config=resource.k8s.io/v1alpha3=true")

API = "resource.k8s.io/v1"
UNUSED_CLASS: Json = {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": "recording"}, "spec": {}}
DEVICE_FIELDS = ("request", "driver", "pool", "device")
# The indexes of devices and taints follow the informers, and log nothing when they have caught up.
SETTLING_SECONDS = 0.15
WRITE_SECONDS = 10


def has_devices(objects: Sequence[Json]) -> bool:
    return any(item["apiVersion"].startswith("resource.k8s.io/") for item in objects)


def has_binding_conditions(objects: Sequence[Json]) -> bool:
    slices = (item for item in objects if item["kind"] == "ResourceSlice")
    return any("bindingConditions" in device for item in slices for device in item["spec"].get("devices", []))


def has_cached_claims(log: SchedulerLog, objects: Sequence[Json]) -> bool:
    log.read_until(CACHES_FULL)
    time.sleep(SETTLING_SECONDS)
    cached = sum(fields["description"] == "ResourceClaim" for fields in log.fields_of(OBJECT_CACHED))
    return cached >= sum(item["kind"] == "ResourceClaim" for item in objects)


def wake_held_pods(api: ApiClient) -> None:
    """Creates and deletes a DeviceClass. A pod that DynamicResources kept from the queue waits for such an event."""
    api.delete(api.create(UNUSED_CLASS))


def allocated_devices(api: ApiClient, pod: Json) -> Json:
    """The devices of each claim that the pod names, once all are reserved for it. It may never be bound."""
    statuses = pod["status"].get("resourceClaimStatuses", [])
    names = {entry.get("resourceClaimName") for entry in [*pod["spec"]["resourceClaims"], *statuses]} - {None}
    deadline = time.monotonic() + WRITE_SECONDS
    while len(claims := _reserved_for(api, pod)) < len(names):
        if time.monotonic() > deadline:
            raise RuntimeError("kube-scheduler did not reserve the pod's claims")
        time.sleep(0.02)
    return {
        f"{claim['metadata']['namespace']}/{claim['metadata']['name']}": [
            {field: result[field] for field in DEVICE_FIELDS}
            for result in claim["status"]["allocation"]["devices"].get("results", [])
        ]
        for claim in claims
    }


def node_of_claims(api: ApiClient, pod: Json) -> str:
    """The one node to which the pod's first claim is tied."""
    (term,) = _reserved_for(api, pod)[0]["status"]["allocation"]["nodeSelector"]["nodeSelectorTerms"]
    return str(term["matchFields"][0]["values"][0])


def remove_extended_claims(api: ApiClient, pod: Json) -> None:
    """kube-scheduler makes these itself, so they are not among the case's objects."""
    for claim in _claims(api, pod):
        if "resource.kubernetes.io/extended-resource-claim" in claim["metadata"].get("annotations", {}):
            item = claim | {"apiVersion": API, "kind": "ResourceClaim"}
            api.request("PATCH", api.path_of(item), {"metadata": {"finalizers": None}})
            api.delete(item)


def agree(one: Json, other: Json) -> bool:
    """Devices are compared between recordings that chose the same node, without regard to their order."""
    if one | {"devices": None} != other | {"devices": None}:
        return False
    if "devices" not in one or one["devices"]["node"] != other["devices"]["node"]:
        return True
    return _unordered(one["devices"]["claims"]) == _unordered(other["devices"]["claims"])


def _unordered(claims: Json) -> Json:
    return {name: sorted(results, key=json.dumps) for name, results in claims.items()}


def _claims(api: ApiClient, pod: Json) -> list[Json]:
    path = f"/apis/{API}/namespaces/{pod['metadata']['namespace']}/resourceclaims"
    claims: list[Json] = api.request("GET", path)["items"]
    return claims


def _reserved_for(api: ApiClient, pod: Json) -> list[Json]:
    uid = pod["metadata"]["uid"]
    claims = _claims(api, pod)
    return [claim for claim in claims if any(user["uid"] == uid for user in claim["status"].get("reservedFor", []))]
