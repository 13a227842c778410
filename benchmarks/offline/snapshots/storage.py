"""A cluster whose nodes each have 4 attached volumes, a free local volume and a report of their capacity."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.offline.snapshots import volumes
from benchmarks.offline.snapshots.groups import plain, timed
from testcluster.manifests import (
    HOSTNAME,
    ZONE,
    Json,
    manifest,
)

CLAIMS = 4
PODS = 100
# Unlike most drivers, this one also counts the in-tree disks of residents.
DISKS = "ebs.csi.aws.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
LOCAL_DRIVER = "local.example.com"
KINDS = ("zonal volume", "local volume", "new volume", "free local volume", "reported capacity")


def snapshot(node_count: int) -> Iterator[Json]:
    nodes = workloads.nodes(node_count, 1)
    yield from nodes
    for name, provisioner in (("disks", DISKS), ("local", NO_PROVISIONER), ("reported", LOCAL_DRIVER)):
        yield volumes.storage_class(name, provisioner)
    yield manifest(volumes.API, "CSIDriver", LOCAL_DRIVER, spec={"storageCapacity": True})
    for node in nodes:
        yield from _storage_of(node["metadata"]["name"], node["metadata"]["labels"][ZONE])

    hosts = [node["metadata"]["name"] for node in nodes if not node["spec"]["taints"]]
    for index in range(PODS):
        zonal, local, new, free, reported = (f"{kind.replace(' ', '-')}-{index}" for kind in KINDS)
        yield from volumes.bound(zonal, zonal, _disk(zonal, f"zone-{'abc'[index % 3]}"))
        yield from volumes.bound(local, local, _local(hosts[index % len(hosts)]))
        yield from (volumes.claim(new, "disks"), volumes.claim(free, "local"), volumes.claim(reported, "reported"))
    yield from plain(PODS)
    for kind in KINDS:
        yield from timed(kind, PODS, lambda name, _: volumes.pod_with_claim(name))


def _storage_of(node: str, zone: str) -> Iterator[Json]:
    yield volumes.csi_node(node, DISKS)
    report = {"storageClassName": "reported", "capacity": "1Ti", "nodeTopology": {"matchLabels": {HOSTNAME: node}}}
    yield manifest(volumes.API, "CSIStorageCapacity", node, "default", **report)
    yield manifest("v1", "PersistentVolume", node, spec=_local(node), status={"phase": "Available"})
    for name in (f"{node}-{index}" for index in range(CLAIMS)):
        yield from volumes.bound(name, name, _disk(name, zone))
        yield volumes.pod_with_claim(name, nodeName=node)
        yield volumes.attachment(name, name, node, DISKS)


def _disk(name: str, zone: str) -> Json:
    return volumes.volume_spec("disks", ZONE, zone) | volumes.csi_source(DISKS, name)


def _local(node: str) -> Json:
    return volumes.volume_spec("local", HOSTNAME, node) | {"local": {"path": "/mnt/disk"}}
