"""Four claims for each node, all in one LVM pool, so that a pod with a new claim must account for them all."""

from __future__ import annotations

import random
from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.offline.snapshots import volumes
from benchmarks.offline.snapshots.groups import plain, timed
from testcluster.manifests import (
    Json,
)

CLAIMS = 4
PODS = 200
CLASS = "lvm-data"
TOPOLVM_NODE = "topology.topolvm.io/node"
# By kind of pool: the provisioner, and the parameters of the class.
CLASSES = {
    "thick": ("lvm.example.com", {"vgName": "lvm-a"}),
    "thin": ("lvm.example.com", {"vgName": "lvm-a", "thinpool": "pool", "overProvisioningPer": "2"}),
    "topolvm": ("topolvm.io", {}),
}


def snapshot(kind: str, node_count: int) -> Iterator[Json]:
    rng = random.Random(1)
    provisioner, parameters = CLASSES[kind]
    yield volumes.storage_class(CLASS, provisioner, parameters=parameters)
    nodes = workloads.nodes(node_count, 1)
    for node in nodes:
        yield _with_free_space(node, rng.randrange(100, 1500))
    # Claims sort by name, which in a real cluster says nothing about their nodes.
    for index in range(CLAIMS * node_count):
        host = rng.choice(nodes)["metadata"]["name"]
        yield from _provisioned(f"db-{index}", host, rng)
        yield volumes.pod_with_claim(f"db-{index}", nodeName=host)

    hosts = [node["metadata"]["name"] for node in nodes if not node["spec"]["taints"]]
    for index in range(PODS):
        yield volumes.claim(f"new-claim-{index}", CLASS, _size(rng))
        yield from _provisioned(f"existing-volume-{index}", rng.choice(hosts), rng)
    yield from plain(PODS)
    for group in ("new claim", "existing volume"):
        yield from timed(group, PODS, lambda name, _: volumes.pod_with_claim(name))


def _with_free_space(node: Json, gibibytes: int) -> Json:
    metadata = node["metadata"]
    free = {"lvm-a": f"{gibibytes}Gi", "lvm-a/pool": f"{gibibytes}Gi"}
    metadata["labels"] |= {
        **free,
        "total/lvm-a": "2000Gi",
        "lvm-a/pool-total": "2000Gi",
        TOPOLVM_NODE: metadata["name"],
    }
    metadata["annotations"] = {"capacity.topolvm.io/00default": str(gibibytes << 30)}
    return node


def _size(rng: random.Random) -> str:
    return f"{rng.choice((10, 20, 50))}Gi"


def _provisioned(name: str, host: str, rng: random.Random) -> Iterator[Json]:
    spec = volumes.volume_spec(CLASS, TOPOLVM_NODE, host, _size(rng))
    volume_name = f"pvc-{rng.getrandbits(128):032x}"
    claim, volume = volumes.bound(name, volume_name, spec | volumes.csi_source("lvm.example.com", volume_name))
    yield claim
    created = f"2020-01-{rng.randint(1, 31):02}T{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}Z"
    volume["metadata"] |= {"labels": {"NodeName": host}, "creationTimestamp": created}
    yield volume
