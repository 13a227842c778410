"""In-tree disks: their conflicts, and how they count against the limits of the CSI drivers that took them over."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from testcluster.manifests import Json, append, manifest, name_of

from .case import Case
from .storage import API, bound_claim, claim, mount, storage_class


class Plugin(NamedTuple):
    name: str
    driver: str
    field: str
    source: Callable[[str], Json]


PLUGINS = (
    Plugin("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "awsElasticBlockStore", lambda disk: {"volumeID": disk}),
    Plugin("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "gcePersistentDisk", lambda disk: {"pdName": disk}),
    Plugin("kubernetes.io/cinder", "cinder.csi.openstack.org", "cinder", lambda disk: {"volumeID": disk}),
    Plugin("kubernetes.io/portworx-volume", "pxd.portworx.com", "portworxVolume", lambda disk: {"volumeID": disk}),
    Plugin(
        "kubernetes.io/azure-disk",
        "disk.csi.azure.com",
        "azureDisk",
        lambda disk: {"diskName": disk, "diskURI": f"/subscriptions/s/disks/{disk}", "kind": "Managed"},
    ),
)


def _attach(case: Case, pod: Json, field: str, source: Json) -> None:
    append(pod["spec"], "volumes", {"name": case.fresh_name("disk"), field: source})


def _use(case: Case, pod: Json, plugin: Plugin, disk: str) -> None:
    way = case.pick("inline", "in-tree volume", "CSI volume", "unbound claim")
    if way == "inline":
        _attach(case, pod, plugin.field, plugin.source(disk))
    elif way == "unbound claim":
        mount(pod, claim(case, storage_class(case, plugin.name)))
    else:
        pvc, pv = bound_claim(case)
        if way == "CSI volume":
            pv["spec"]["csi"] = {"driver": plugin.driver, "volumeHandle": disk}
        else:
            del pv["spec"]["csi"]
            pv["spec"][plugin.field] = plugin.source(disk)
        mount(pod, pvc)


def migrated_limits(case: Case) -> None:
    plugin = case.rotate(*PLUGINS)
    _use(case, case.pod, plugin, "vol-0")
    for node in case.some_nodes(1 if case.tight else 0.9):
        driver = {"name": plugin.driver, "nodeID": name_of(node), "allocatable": {"count": case.pick(1, 2)}}
        csi_node = case.add(manifest(API, "CSINode", name_of(node), spec={"drivers": [driver]}))
        if case.chance(0.6):
            csi_node["metadata"]["annotations"] = {"storage.alpha.kubernetes.io/migrated-plugins": plugin.name}
        for disk in case.some(("vol-0", "vol-1", "vol-2", "vol-3"), 1, 2):
            _use(case, case.place(node, "database"), plugin, disk)


def disk_conflicts(case: Case) -> None:
    def source(field: str) -> Json:
        disk = "vol-0" if case.tight else case.pick("vol-0", "vol-0", "vol-1")
        monitors = case.some(("192.0.2.1:6789", "192.0.2.2:6789", "192.0.2.3:6789"), 1, 2)
        sources: dict[str, Json] = {
            "awsElasticBlockStore": {"volumeID": disk},
            "gcePersistentDisk": {"pdName": disk},
            "rbd": {"monitors": monitors, "image": disk, **case.pick({}, {"pool": "rbd"}, {"pool": "fast"})},
        }
        return {**sources[field], "readOnly": case.chance(0.5)}

    field = case.rotate("rbd", "gcePersistentDisk", "awsElasticBlockStore")
    for pod in [case.pod, *(case.place(node, "legacy") for node in case.nodes)]:
        _attach(case, pod, field, source(field))


SCENARIOS = (migrated_limits, disk_conflicts)
