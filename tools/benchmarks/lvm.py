"""Four claims for each node, all in one LVM pool, so that a pod with a new claim must account for them all."""

from __future__ import annotations

import random
from collections.abc import Iterator

import workloads
from api_client import Json
from casegen.manifests import manifest
from casegen.storage import API, reachable_from

from .groups import plain, pod, timed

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
    mode = "WaitForFirstConsumer"
    yield manifest(API, "StorageClass", CLASS, provisioner=provisioner, parameters=parameters, volumeBindingMode=mode)
    nodes = workloads.nodes(node_count, 1)
    for node in nodes:
        yield _publishing(node, rng.randrange(100, 1500))
    # Claims sort by name, which in a real cluster says nothing about their nodes.
    for index in range(CLAIMS * node_count):
        host = rng.choice(nodes)["metadata"]["name"]
        yield from _provisioned(f"db-{index}", host, rng)
        yield _user(f"db-{index}", nodeName=host)

    hosts = [node["metadata"]["name"] for node in nodes if not node["spec"]["taints"]]
    for index in range(PODS):
        yield _claim(f"new-claim-{index}", rng)
        yield from _provisioned(f"existing-volume-{index}", rng.choice(hosts), rng)
    yield from plain(PODS)
    for group in ("new claim", "existing volume"):
        yield from timed(group, PODS, lambda name, _: _user(name))


def _publishing(node: Json, gibibytes: int) -> Json:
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


def _claim(name: str, rng: random.Random) -> Json:
    resources = {"requests": {"storage": f"{rng.choice((10, 20, 50))}Gi"}}
    spec = {"storageClassName": CLASS, "accessModes": ["ReadWriteOnce"], "resources": resources}
    return manifest("v1", "PersistentVolumeClaim", name, "default", spec=spec)


def _provisioned(name: str, host: str, rng: random.Random) -> Iterator[Json]:
    claim, volume_name = _claim(name, rng), f"pvc-{rng.getrandbits(128):032x}"
    claim["status"] = {"phase": "Bound"}
    claim["spec"]["volumeName"] = volume_name
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    yield claim
    spec = {
        "storageClassName": CLASS,
        "accessModes": ["ReadWriteOnce"],
        "capacity": claim["spec"]["resources"]["requests"],
        "csi": {"driver": "lvm.example.com", "volumeHandle": volume_name},
        "claimRef": {"namespace": "default", "name": name},
        "nodeAffinity": reachable_from(TOPOLVM_NODE, host),
    }
    volume = manifest("v1", "PersistentVolume", volume_name, spec=spec, status={"phase": "Bound"})
    created = f"2020-01-{rng.randint(1, 31):02}T{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}Z"
    volume["metadata"] |= {"labels": {"NodeName": host}, "creationTimestamp": created}
    yield volume


def _user(name: str, **spec: object) -> Json:
    """A pod with the claim of its own name."""
    return pod(name, "db", "100m", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}], **spec)
