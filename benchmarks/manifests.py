"""Small objects, and parts of objects, that several benchmarks use."""

from __future__ import annotations

from testcluster.manifests import HOSTNAME, REQUIRED, Json, manifest, matching

# In the live benchmarks both schedulers answer to this name, so the same pods serve for both.
SCHEDULER_NAME = "wasched"


def node_name(index: int) -> str:
    return f"node-{index:05}"


def plain_node(name: str, cpu: str) -> Json:
    resources = {"cpu": cpu, "memory": "32Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "status": {"capacity": resources, "allocatable": resources},
    }


def pod(name: str, app: str, cpu: str = "100m", **spec: object) -> Json:
    requests = {"cpu": cpu, "memory": "128Mi"}
    containers = [{"name": "main", "image": "example.com/app-0:1", "resources": {"requests": requests}}]
    metadata = {"name": name, "namespace": "default", "labels": {"app": app}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def namespace_named(name: str) -> Json:
    return manifest("v1", "Namespace", name)


def priority_class(name: str, value: int) -> Json:
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)


def anti_affinity(app: str) -> Json:
    """An affinity that keeps the replicas of `app` on separate nodes."""
    term = {"labelSelector": matching(app=app), "topologyKey": HOSTNAME}
    return {"podAntiAffinity": {REQUIRED: [term]}}


def spread_constraint(app: str, key: str, action: str) -> Json:
    return {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": action, "labelSelector": matching(app=app)}
