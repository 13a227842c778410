"""A fleet of four guests for each host, with two local storages each, a shared network per zone, and some GPUs."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from functools import partial

from benchmarks import workloads
from benchmarks.manifests import (
    pod,
)
from benchmarks.offline.snapshots.groups import plain, timed
from testcluster.manifests import (
    ZONE,
    Json,
)

GUESTS = 4
TENANTS = 20
BATCH = 10
PODS = 200
# What each group of pending guests asks for besides its size.
GROUPS = {
    "sized guest": (),
    "guest with disks and a NIC": ("disks", "nics"),
    "guest with those and a group and a GPU": ("disks", "nics", "group-relations", "device-requests"),
}


def snapshot(node_count: int) -> Iterator[Json]:
    rng = random.Random(1)
    nodes = workloads.nodes(node_count, 1)
    for node in nodes:
        yield _host(node, 2 * GUESTS * node_count, rng)
    for index in range(GUESTS * node_count):
        host = rng.choice(nodes)["metadata"]
        resident = _guest(("disks", "nics"), rng, f"resident-{index}", index)
        resident["spec"]["nodeName"] = host["name"]
        resident["status"] = {"phase": "Running"}
        selected = {"storages": rng.sample(("s0", "s1"), 2), "networks": [f"infra/{host['labels'][ZONE]}"]}
        resident["metadata"]["annotations"] |= _annotations({f"selected-{kind}": one for kind, one in selected.items()})
        yield resident
    yield from plain(PODS)
    for group, requests in GROUPS.items():
        yield from timed(group, PODS, partial(_guest, requests, rng))


def _annotations(values: Json) -> dict[str, str]:
    return {f"wasched.io/{key}": one if isinstance(one, str) else json.dumps(one) for key, one in values.items()}


def _host(node: Json, addresses: int, rng: random.Random) -> Json:
    metadata = node["metadata"]
    capacity = f"{rng.choice((500, 1000, 2000))}Gi"
    offers: Json = {
        "storages": [{"name": name, "capacity": capacity} for name in ("s0", "s1")],
        "networks": [{"name": f"infra/{metadata['labels'][ZONE]}", "addresses": addresses, "shared": True}],
    }
    if rng.random() < 0.1:
        offers["devices"] = [{"id": f"0000:{bus}:00.0", "type": "GPU", "model": "T4"} for bus in ("3b", "d8")]
    metadata["annotations"] = _annotations(offers)
    metadata["labels"]["wasched.io/hypervisor"] = "kvm"
    node["status"]["conditions"] = [{"type": "MemoryPressure", "status": "False"}, {"type": "Ready", "status": "True"}]
    return node


def _guest(requests: tuple[str, ...], rng: random.Random, name: str, index: int) -> Json:
    batch = index // BATCH
    vcpus = rng.choice((1, 2, 4))
    group = f"group-{batch // TENANTS % 10}"
    always = {"hypervisor": "kvm", "vcpus": vcpus, "memory": f"{2 * vcpus}Gi", "batch": f"b{batch}", "groups": group}
    extras = {
        "disks": [{"size": "20Gi"}, {"size": f"{30 * vcpus}Gi"}],
        "nics": [{}],
        "group-relations": f"{group}=exclude",
        "device-requests": [{"type": "GPU"}],
    }
    guest = pod(name, "vm")
    guest["metadata"]["namespace"] = f"tenant-{batch % TENANTS}"
    guest["metadata"]["annotations"] = _annotations(always | {key: extras[key] for key in requests})
    return guest
