"""A full cluster: 30 residents on each node, 4 of them with a claim, and pods that must look at all of that."""

from __future__ import annotations

import random
from collections.abc import Iterator

import workloads
from api_client import Json
from workloads import HOSTNAME, ZONE

from .groups import plain, pod, timed

RESIDENTS = 30
CLAIMS = 4
REPLICAS = 100
PODS = 200
DRIVER = "disk.example.com"
STORAGE = "storage.k8s.io/v1"


def snapshot(node_count: int) -> Iterator[Json]:
    rng = random.Random(1)
    nodes = workloads.nodes(node_count, 1)
    apps = node_count * RESIDENTS // REPLICAS
    yield from nodes
    yield _object(STORAGE, "StorageClass", "disks", provisioner=DRIVER, volumeBindingMode="WaitForFirstConsumer")
    for node in nodes:
        yield from _population(node, apps, rng)
    for index in range(PODS):
        yield from _bound_claim(f"bound-{index}", f"zone-{'abc'[index % 3]}")
        yield _claim(f"unbound-{index}")

    def spread(name: str, index: int, cpu: str = "100m", priority: int = 0) -> Json:
        app = f"app-{5 * index % apps + 1}"
        constraints = [_constraint(app, ZONE, "DoNotSchedule"), _constraint(app, HOSTNAME, "ScheduleAnyway")]
        return pod(name, app, cpu, priority=priority, topologySpreadConstraints=constraints)

    def repelled(name: str, index: int) -> Json:
        app = f"app-{5 * index % apps}"
        return pod(name, app, affinity=_anti_affinity(app))

    yield from plain(PODS)
    yield from timed("spread", PODS, spread)
    yield from timed("anti-affinity", PODS, repelled)
    yield from timed("bound claim", PODS, lambda name, index: pod(name, "db", volumes=_mount(f"bound-{index}")))
    yield from timed("new claim", PODS, lambda name, index: pod(name, "db", volumes=_mount(f"unbound-{index}")))
    # No node has 7 cores free.
    yield from timed("preemption", 20, lambda name, _: pod(name, "urgent", "7", priority=1000))
    yield from timed("preemption, with spread", 20, lambda name, index: spread(name, index, cpu="7", priority=1000))


def _population(node: Json, apps: int, rng: random.Random) -> Iterator[Json]:
    """Takes nine tenths of the node's CPU. One application in five keeps its replicas on separate nodes."""
    name, zone = node["metadata"]["name"], node["metadata"]["labels"][ZONE]
    cpu = 900 * int(node["status"]["allocatable"]["cpu"]) // RESIDENTS
    driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": 25}}
    yield _object(STORAGE, "CSINode", name, spec={"drivers": [driver]})
    for index, app in enumerate(rng.sample(range(apps), RESIDENTS)):
        own = f"{name}-{index}"
        resident = pod(own, f"app-{app}", f"{cpu}m", nodeName=name, priority=app % 3)
        resident["status"] = {"phase": "Running", "startTime": f"2025-01-01T00:{index:02}:{app % 60:02}Z"}
        if app % 5 == 0:
            resident["spec"]["affinity"] = _anti_affinity(f"app-{app}")
        if index < CLAIMS:
            resident["spec"]["volumes"] = _mount(own)
            yield from _bound_claim(own, zone)
            spec = {"attacher": DRIVER, "nodeName": name, "source": {"persistentVolumeName": f"pv-{own}"}}
            yield _object(STORAGE, "VolumeAttachment", own, spec=spec)
        yield resident


def _object(api_version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _claim(name: str) -> Json:
    spec = {
        "storageClassName": "disks",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "10Gi"}},
    }
    return _object("v1", "PersistentVolumeClaim", name, spec=spec)


def _bound_claim(name: str, zone: str) -> Iterator[Json]:
    claim: Json = _claim(name) | {"status": {"phase": "Bound"}}
    claim["spec"]["volumeName"] = f"pv-{name}"
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    yield claim
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    spec = {
        "storageClassName": "disks",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "claimRef": {"namespace": "default", "name": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    yield _object("v1", "PersistentVolume", f"pv-{name}", spec=spec, status={"phase": "Bound"})


def _mount(claim: str) -> list[Json]:
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def _anti_affinity(app: str) -> Json:
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def _constraint(app: str, key: str, action: str) -> Json:
    return {
        "maxSkew": 1,
        "topologyKey": key,
        "whenUnsatisfiable": action,
        "labelSelector": {"matchLabels": {"app": app}},
    }
