"""A full cluster: 30 residents on each node, 4 of them with a claim, and pods that must look at all of that."""

from __future__ import annotations

import random
from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.manifests import (
    anti_affinity,
    pod,
    spread_constraint,
)
from benchmarks.offline.snapshots import volumes
from benchmarks.offline.snapshots.groups import plain, timed
from testcluster.manifests import (
    HOSTNAME,
    ZONE,
    Json,
    name_of,
)

RESIDENTS = 30
CLAIMS = 4
REPLICAS = 100
PODS = 200
DRIVER = "disk.example.com"


def snapshot(node_count: int) -> Iterator[Json]:
    rng = random.Random(1)
    nodes = workloads.nodes(node_count, 1)
    apps = node_count * RESIDENTS // REPLICAS
    if apps < RESIDENTS:
        raise SystemExit(f"crowded needs at least {REPLICAS} nodes")
    yield from nodes
    yield volumes.storage_class("disks", DRIVER)
    for node in nodes:
        yield from _population(node, apps, rng)
    for index in range(PODS):
        yield from _bound_claim(f"bound-{index}", f"zone-{'abc'[index % 3]}")
        yield volumes.claim(f"unbound-{index}", "disks")

    def spread(name: str, index: int, cpu: str = "100m", priority: int = 0) -> Json:
        app = f"app-{5 * index % apps + 1}"
        constraints = [
            spread_constraint(app, ZONE, "DoNotSchedule"),
            spread_constraint(app, HOSTNAME, "ScheduleAnyway"),
        ]
        return pod(name, app, cpu, priority=priority, topologySpreadConstraints=constraints)

    def repelled(name: str, index: int) -> Json:
        app = f"app-{5 * index % apps}"
        return pod(name, app, affinity=anti_affinity(app))

    yield from plain(PODS)
    yield from timed("spread", PODS, spread)
    yield from timed("anti-affinity", PODS, repelled)
    yield from timed("bound claim", PODS, lambda name, index: pod(name, "db", volumes=volumes.mount(f"bound-{index}")))
    yield from timed("new claim", PODS, lambda name, index: pod(name, "db", volumes=volumes.mount(f"unbound-{index}")))
    # No node has 7 cores free.
    yield from timed("preemption", 20, lambda name, _: pod(name, "urgent", "7", priority=1000))
    yield from timed("preemption, with spread", 20, lambda name, index: spread(name, index, cpu="7", priority=1000))


def _population(node: Json, apps: int, rng: random.Random) -> Iterator[Json]:
    """A node's residents, which take nine tenths of its CPU. One application in five has anti-affinity."""
    name = name_of(node)
    zone = node["metadata"]["labels"][ZONE]
    cpu = 900 * int(node["status"]["allocatable"]["cpu"]) // RESIDENTS
    yield volumes.csi_node(name, DRIVER)
    for index, app in enumerate(rng.sample(range(apps), RESIDENTS)):
        own = f"{name}-{index}"
        resident = pod(own, f"app-{app}", f"{cpu}m", nodeName=name, priority=app % 3)
        resident["status"] = {"phase": "Running", "startTime": f"2025-01-01T00:{index:02}:{app % 60:02}Z"}
        if app % 5 == 0:
            resident["spec"]["affinity"] = anti_affinity(f"app-{app}")
        if index < CLAIMS:
            resident["spec"]["volumes"] = volumes.mount(own)
            yield from _bound_claim(own, zone)
            yield volumes.attachment(own, f"pv-{own}", name, DRIVER)
        yield resident


def _bound_claim(name: str, zone: str) -> tuple[Json, Json]:
    spec = volumes.volume_spec("disks", ZONE, zone) | volumes.csi_source(DRIVER, name)
    return volumes.bound(name, f"pv-{name}", spec)
