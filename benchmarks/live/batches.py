"""Batches of pods for the live benchmarks. A label names each batch, so that a watch can follow it."""

from __future__ import annotations

from benchmarks import workloads
from benchmarks.manifests import SCHEDULER_NAME
from testcluster.manifests import Json

BATCH = "example.com/batch"


def plain_pods(batch: str, count: int, cpu: str, priority_class: str = "") -> list[Json]:
    """Identical pods with one small container."""
    pods = _in_batch(batch, workloads.pods("basic", count, SCHEDULER_NAME, seed=0))
    for pod in pods:
        pod["spec"]["priorityClassName"] = priority_class
    return with_cpu(pods, cpu)


def full_size_pods(batch: str, count: int, seed: int) -> list[Json]:
    """The `mixed` workload, with what real pods carry and placement ignores: settings, probes, mounts and a sidecar."""
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    env = [{"name": f"SETTING_{n}", "value": f"value-{n}"} for n in range(15)]
    extras = {
        "env": env,
        "volumeMounts": [{"name": f"config-{n}", "mountPath": f"/etc/config-{n}"} for n in range(3)],
        "ports": [{"containerPort": 8080}],
        "livenessProbe": probe,
        "readinessProbe": probe,
    }
    sidecar = {"name": "proxy", "image": "example.com/proxy:1", "resources": {"requests": {"cpu": "10m"}}, "env": env}
    volumes = [{"name": f"config-{n}", "configMap": {"name": f"config-{n}"}} for n in range(3)]
    annotations = {f"example.com/note-{n}": "x" * 60 for n in range(5)}
    pods = _in_batch(batch, workloads.pods("mixed", count, SCHEDULER_NAME, seed))
    for pod in pods:
        pod["metadata"]["annotations"] = annotations
        pod["spec"]["containers"] = [pod["spec"]["containers"][0] | extras, sidecar]
        pod["spec"]["volumes"] = volumes
    return pods


def with_cpu(pods: list[Json], cpu: str) -> list[Json]:
    """Sets the request of each pod's first container."""
    for pod in pods:
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu
    return pods


def spread_over(nodes: list[Json], pods: list[Json]) -> list[Json]:
    """Makes the pods residents of the nodes, in turn."""
    for index, pod in enumerate(pods):
        pod["spec"]["nodeName"] = nodes[index % len(nodes)]["metadata"]["name"]
    return pods


def _in_batch(batch: str, pods: list[Json]) -> list[Json]:
    for pod in pods:
        pod["metadata"]["name"] = f"{batch}-{pod['metadata']['name']}"
        pod["metadata"]["labels"][BATCH] = batch
    return pods
