"""The capacity questions on a dump of a full cluster, each timed from start to exit.

Deployments of 3 to 300 replicas, each with a ReplicaSet, a Service and a budget, fill nodes in three zones. Two
DaemonSets run everywhere. Pending pods of twenty workloads wait for a pool that has one node.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.manifests import (
    anti_affinity,
    node_name,
    spread_constraint,
)
from benchmarks.tables import Table
from testcluster.control_plane import ROOT
from testcluster.manifests import (
    HOSTNAME,
    ZONE,
    Json,
)

PODS_PER_NODE = 30
CORES = 24
DAEMON_SETS = ("logs", "network")
NAMESPACES = 50
POOL = "example.com/pool"
# A node of the pool has room for this many pending pods beside its daemons.
PENDING_PER_NODE = 23
PENDING_WORKLOADS = 20
DRAINED = 10
CREATED = "2026-01-05T10:00:00Z"
NO_RACK_ZERO = {
    "apiVersion": "wasched.io/v1alpha1",
    "kind": "ClusterSchedulingPolicy",
    "metadata": {"name": "no-rack-0"},
    "spec": {"source": "builtin://cel", "args": {"filter": "node.metadata.labels['example.com/rack'] != 'rack-0'"}},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node_counts(parser, 5000)
    options.add_count(parser, "--growth", 100, "the nodes that the pending pods need")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    for node_count in options.node_counts(args):
        _run_size(binaries.wasched, node_count, args.growth)


def _run_size(binary: str, node_count: int, growth: int) -> None:
    if node_count <= DRAINED:
        raise SystemExit(f"questions needs more than {DRAINED} nodes")
    table = Table(f"{node_count} nodes with {node_count * PODS_PER_NODE} pods, from start to exit")
    with tempfile.TemporaryDirectory() as directory:
        dump = Path(directory, "dump.json")
        policy = Path(directory, "policy.json")
        policy.write_text(json.dumps(NO_RACK_ZERO))
        with dump.open("w") as file:
            for item in snapshot(node_count, growth):
                print(json.dumps(item), file=file)
        drained = ",".join(node_name(index) for index in range(DRAINED))
        questions = {
            "`schedule`": ["schedule"],
            f"`schedule --drain` of {DRAINED} nodes": ["schedule", "--drain", drained],
            "`schedule --drain` of a zone": ["schedule", "--drain", f"{ZONE}=zone-c"],
            "`schedule --grow`": ["schedule", "--grow", "batch-0"],
            "`audit`, with a CEL rule": ["audit", "-f", str(policy)],
            "`compare --all-pods`, with bin packing": [
                *("compare", "--all-pods", "--candidate", f"{ROOT}/examples/config/bin-packing.yaml")
            ],
        }
        for name, words in questions.items():
            seconds, mebibytes, result = _timed([binary, *words, "-f", str(dump), "-o", "json"])
            table.add({"Question": name, "Seconds": f"{seconds:.1f}", "Peak MiB": mebibytes, "Answer": _answer(result)})


def _timed(command: list[str]) -> tuple[float, int, Json]:
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        if status != 0:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        output.seek(0)
        return seconds, usage.ru_maxrss >> 10, json.load(output)


def _answer(result: Json) -> str:
    if "moved" in result:
        return f"{len(result['moved'])} of {len(result['baseline']['results'])} moved"
    summary = result["summary"]
    if "violations" in result:
        return f"{summary['refused']} of {summary['audited']} refused"
    added = f", {summary['nodes_added']} nodes added" if "nodes_added" in summary else ""
    return f"{summary['placed']} placed, {summary['pending']} pending{added}"


def snapshot(node_count: int, growth: int) -> Iterator[Json]:
    rng = random.Random(1)
    names = [node_name(index) for index in range(node_count - 1)]
    yield from (_node(name, index, "general") for index, name in enumerate(names))
    yield _node("batch-0", 0, "batch")
    for daemon in DAEMON_SETS:
        yield from _daemon_set(daemon, [*names, "batch-0"])

    # Replicas take consecutive nodes, which keeps them on separate ones and even over the zones.
    residents = node_count * (PODS_PER_NODE - len(DAEMON_SETS))
    placed = 0
    while placed < residents:
        replicas = min(rng.choice((3, 3, 6, 6, 12, 30, 60, 300)), residents - placed, len(names))
        name = f"app-{placed}"
        nodes = [names[(placed + index) % len(names)] for index in range(replicas)]
        yield from _deployment(name, f"team-{rng.randrange(NAMESPACES)}", _resident_spec(name, rng), nodes)
        placed += replicas

    waiting = (growth + 1) * PENDING_PER_NODE
    for index in range(PENDING_WORKLOADS):
        spec = _spec("1", f"{256 + index}Mi") | {"nodeSelector": {POOL: "batch"}}
        replicas = len(range(index, waiting, PENDING_WORKLOADS))
        yield from _deployment(f"batch-{index}", "batch", spec, [""] * replicas)


def _object(api_version: str, kind: str, namespace: str, name: str, **fields: object) -> Json:
    metadata = {"name": name, "uid": f"{kind}-{name}", "creationTimestamp": CREATED}
    metadata |= {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _node(name: str, index: int, pool: str) -> Json:
    resources = {"cpu": str(CORES), "memory": "96Gi", "pods": "110"}
    node = _object("v1", "Node", "", name, status={"capacity": resources, "allocatable": resources})
    zone = f"zone-{'abc'[index % 3]}"
    node["metadata"]["labels"] = {HOSTNAME: name, ZONE: zone, POOL: pool, "example.com/rack": f"rack-{index // 40}"}
    if pool != "general":
        node["spec"] = {"taints": [{"key": POOL, "value": pool, "effect": "NoSchedule"}]}
    return node


def _spec(cpu: str, memory: str) -> Json:
    container = {
        "name": "main",
        "image": "example.com/app:1",
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
    }
    return {"containers": [container]}


def _resident_spec(app: str, rng: random.Random) -> Json:
    """One application in five keeps its replicas on separate nodes, and one in five spreads them over zones."""
    spec = _spec(f"{rng.choice((100, 250, 500, 500, 750, 1000))}m", f"{rng.choice((256, 512, 1024, 2048))}Mi")
    trait = rng.randrange(5)
    if trait == 0:
        spec["affinity"] = anti_affinity(app)
    elif trait == 1:
        spec["topologySpreadConstraints"] = [spread_constraint(app, ZONE, "DoNotSchedule")]
    return spec


def _owned(child: Json, owner: Json, labels: Json) -> Json:
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    child["metadata"] |= {"labels": labels, "ownerReferences": [reference]}
    return child


def _workload(kind: str, namespace: str, name: str, labels: Json, spec: Json, **fields: object) -> Json:
    template = {"metadata": {"labels": labels}, "spec": spec}
    own = {"selector": {"matchLabels": labels}, "template": template, **fields}
    return _object("apps/v1", kind, namespace, name, spec=own, status={"observedGeneration": 1})


def _pods(owner: Json, nodes: list[str]) -> Iterator[Json]:
    """A pod on each node, and a pending one for each empty name."""
    template = owner["spec"]["template"]
    for index, node in enumerate(nodes):
        ready = {"phase": "Running", "startTime": CREATED, "conditions": [{"type": "Ready", "status": "True"}]}
        spec = template["spec"] | ({"nodeName": node} if node else {})
        name = f"{owner['metadata']['name']}-{index}"
        pod = _object("v1", "Pod", owner["metadata"]["namespace"], name, spec=spec)
        pod["status"] = ready if node else {"phase": "Pending"}
        yield _owned(pod, owner, template["metadata"]["labels"])


def _daemon_set(name: str, nodes: list[str]) -> Iterator[Json]:
    spec = _spec("250m", "128Mi") | {"tolerations": [{"operator": "Exists"}]}
    daemon_set = _workload("DaemonSet", "kube-system", name, {"app": name}, spec)
    yield daemon_set
    yield from _pods(daemon_set, nodes)


def _deployment(name: str, namespace: str, spec: Json, nodes: list[str]) -> Iterator[Json]:
    labels = {"app": name}
    if "nodeSelector" in spec:
        spec = spec | {"tolerations": [{"key": POOL, "operator": "Exists"}]}
    deployment = _workload("Deployment", namespace, name, labels, spec, replicas=len(nodes))
    hashed = labels | {"pod-template-hash": "7d4b9"}
    replica_set = _workload("ReplicaSet", namespace, f"{name}-7d4b9", hashed, spec, replicas=len(nodes))
    yield deployment
    yield _owned(replica_set, deployment, hashed)
    yield _object("v1", "Service", namespace, name, spec={"selector": labels})
    budget = {"selector": {"matchLabels": labels}, "maxUnavailable": 1}
    yield _object("policy/v1", "PodDisruptionBudget", namespace, name, spec=budget)
    yield from _pods(replica_set, nodes)
