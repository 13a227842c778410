"""Seeded benchmark workloads: a realistic fleet, and three mixes of pending pods that all fit on it."""

from __future__ import annotations

import random
from collections.abc import Callable

from benchmarks.manifests import (
    anti_affinity,
    node_name,
    spread_constraint,
)
from testcluster.manifests import (
    HOSTNAME,
    INSTANCE_TYPE,
    ZONE,
    Json,
)

SIZES = {"small": (8, 32), "medium": (16, 64), "large": (32, 128), "memory": (32, 256), "huge": (64, 256)}
POOLS = ("batch", "database", "ingress")
APPS = 150


def nodes(count: int, seed: int) -> list[Json]:
    rng = random.Random(seed)
    return [_node(node_name(index), rng) for index in range(count)]


def pods(workload: str, count: int, scheduler_name: str, seed: int) -> list[Json]:
    rng = random.Random(seed)
    manifests = []
    for index in range(count):
        app, spec = WORKLOADS[workload](index, rng)
        metadata = {"name": f"pod-{index:06}", "namespace": "default", "labels": {"app": app}}
        spec["schedulerName"] = scheduler_name
        manifests.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    return manifests


def _node(name: str, rng: random.Random) -> Json:
    size = rng.choice(list(SIZES))
    cpu, gibibytes = SIZES[size]
    pool = rng.choice(POOLS) if rng.random() < 0.2 else "general"
    labels = {
        HOSTNAME: name,
        ZONE: f"zone-{rng.choice('abc')}",
        INSTANCE_TYPE: size,
        "topology.kubernetes.io/region": "region-1",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "example.com/pool": pool,
        "example.com/rack": f"rack-{rng.randrange(200)}",
    }
    taints = [] if pool == "general" else [{"key": "example.com/pool", "value": pool, "effect": "NoSchedule"}]
    resources = {"cpu": str(cpu), "memory": f"{gibibytes}Gi", "ephemeral-storage": "200Gi", "pods": "110"}
    images = [{"names": [_image(app)], "sizeBytes": (50 + 4 * app) << 20} for app in rng.sample(range(APPS), 8)]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"capacity": resources, "allocatable": resources, "images": images},
    }


def _image(app: int) -> str:
    return f"example.com/app-{app}:1"


def _spec(app: int, millicores: int, mebibytes: int) -> Json:
    requests = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
    return {"containers": [{"name": "main", "image": _image(app), "resources": {"requests": requests}}]}


def _basic(_index: int, _rng: random.Random) -> tuple[str, Json]:
    """Identical pods."""
    return "app-0", _spec(0, 100, 500)


def _mixed(_index: int, rng: random.Random) -> tuple[str, Json]:
    """Replicas of many applications, interleaved, with the constraints that applications carry."""
    app = rng.randrange(APPS)
    traits = random.Random(app)
    name = f"app-{app}"
    spec = _spec(app, traits.choice((100, 250, 500, 1000, 2000)), traits.choice((128, 512, 1024, 4096)))
    affinity: Json = {}
    if traits.random() < 0.25:
        pool = traits.choice(POOLS)
        spec["nodeSelector"] = {"example.com/pool": pool}
        spec["tolerations"] = [{"key": "example.com/pool", "value": pool, "effect": "NoSchedule"}]
    if traits.random() < 0.3:
        affinity["nodeAffinity"] = _prefer(INSTANCE_TYPE, traits.choice(list(SIZES)), 50)
    if traits.random() < 0.2:
        affinity |= anti_affinity(name)
    elif traits.random() < 0.4:
        action = traits.choice(("DoNotSchedule", "ScheduleAnyway"))
        spec["topologySpreadConstraints"] = [spread_constraint(name, ZONE, action)]
    return name, {**spec, "affinity": affinity}


def _unique(index: int, rng: random.Random) -> tuple[str, Json]:
    """No two pods alike, so that nothing worked out for one pod answers for another."""
    spec = _spec(rng.randrange(APPS), 50 + index % 1900, 64 + index // 1900 + 7 * rng.randrange(500))
    spec["tolerations"] = [{"key": f"example.com/job-{index}", "operator": "Exists"}]
    spec["affinity"] = {"nodeAffinity": _prefer("example.com/rack", f"rack-{rng.randrange(200)}", rng.randint(1, 100))}
    return f"job-{index}", spec


def _prefer(key: str, value: str, weight: int) -> Json:
    preference = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    return {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "preference": preference}]}


WORKLOADS: dict[str, Callable[[int, random.Random], tuple[str, Json]]] = {
    "basic": _basic,
    "mixed": _mixed,
    "unique": _unique,
}
