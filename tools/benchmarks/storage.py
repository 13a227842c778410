"""A cluster whose nodes each have 4 attached volumes, a free local volume and a report of their capacity."""

from __future__ import annotations

from collections.abc import Iterator

import workloads
from api_client import Json
from casegen.manifests import manifest
from casegen.storage import API, NO_PROVISIONER, reachable_from
from workloads import HOSTNAME, ZONE

from .groups import plain, pod, timed

CLAIMS = 4
PODS = 100
# Unlike most drivers, this one also counts the in-tree disks of residents.
DISKS = "ebs.csi.aws.com"
LOCAL_DRIVER = "local.example.com"
KINDS = ("zonal volume", "local volume", "new volume", "free local volume", "reported capacity")


def snapshot(node_count: int) -> Iterator[Json]:
    nodes = workloads.nodes(node_count, 1)
    yield from nodes
    for name, provisioner in (("disks", DISKS), ("local", NO_PROVISIONER), ("reported", LOCAL_DRIVER)):
        yield manifest(API, "StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")
    yield manifest(API, "CSIDriver", LOCAL_DRIVER, spec={"storageCapacity": True})
    for node in nodes:
        yield from _storage_of(node["metadata"]["name"], node["metadata"]["labels"][ZONE])

    hosts = [node["metadata"]["name"] for node in nodes if not node["spec"]["taints"]]
    for index in range(PODS):
        zonal, local, new, free, reported = (f"{kind.replace(' ', '-')}-{index}" for kind in KINDS)
        yield from _bound(zonal, _disk(zonal, f"zone-{'abc'[index % 3]}"))
        yield from _bound(local, _local(hosts[index % len(hosts)]))
        yield from (_claim(new, "disks"), _claim(free, "local"), _claim(reported, "reported"))
    yield from plain(PODS)
    for kind in KINDS:
        yield from timed(kind, PODS, lambda name, _: _user(name))


def _storage_of(node: str, zone: str) -> Iterator[Json]:
    driver = {"name": DISKS, "nodeID": node, "allocatable": {"count": 25}}
    yield manifest(API, "CSINode", node, spec={"drivers": [driver]})
    report = {"storageClassName": "reported", "capacity": "1Ti", "nodeTopology": {"matchLabels": {HOSTNAME: node}}}
    yield manifest(API, "CSIStorageCapacity", node, "default", **report)
    yield manifest("v1", "PersistentVolume", node, spec=_local(node), status={"phase": "Available"})
    for name in (f"{node}-{index}" for index in range(CLAIMS)):
        yield from _bound(name, _disk(name, zone))
        yield _user(name, nodeName=node)
        attachment = {"attacher": DISKS, "nodeName": node, "source": {"persistentVolumeName": name}}
        yield manifest(API, "VolumeAttachment", name, spec=attachment)


def _volume(class_name: str, key: str, value: str) -> Json:
    spec = {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}}
    return {**spec, "nodeAffinity": reachable_from(key, value)}


def _disk(name: str, zone: str) -> Json:
    return _volume("disks", ZONE, zone) | {"csi": {"driver": DISKS, "volumeHandle": name}}


def _local(node: str) -> Json:
    return _volume("local", HOSTNAME, node) | {"local": {"path": "/mnt/disk"}}


def _claim(name: str, class_name: str, **fields: str) -> Json:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}, **fields}
    return manifest("v1", "PersistentVolumeClaim", name, "default", spec={"storageClassName": class_name, **spec})


def _bound(name: str, volume: Json) -> Iterator[Json]:
    claim: Json = _claim(name, volume["storageClassName"], volumeName=name) | {"status": {"phase": "Bound"}}
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    yield claim
    spec = volume | {"claimRef": {"namespace": "default", "name": name}}
    yield manifest("v1", "PersistentVolume", name, spec=spec, status={"phase": "Bound"})


def _user(name: str, **spec: object) -> Json:
    """A pod with the claim of its own name."""
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return pod(name, "db", "100m", volumes=volumes, **spec)
