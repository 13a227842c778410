#!/usr/bin/env python3
"""Turns the CSV files of the openb trace (Alibaba's cluster-trace-gpu-v2023) into input for `wasched schedule`."""

from __future__ import annotations

import argparse
import csv
import json
import math
import random
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

GPU = "example.com/gpu-milli"
MODEL = "example.com/gpu-model"
WHOLE = 1000
MODES = ("BestFit", "FragmentationAware")
# As in the paper's experiments, the expected workload is the commonest shapes that together make up this share of pods.
TYPICAL_SHARE = 0.95


class TraceError(Exception):
    """The trace cannot be read. The message names the file, and the line and column where they are known."""


@dataclass(frozen=True)
class Node:
    name: str
    milli_cpu: int
    memory_mib: int
    gpus: int
    model: str


@dataclass(frozen=True)
class Pod:
    milli_cpu: int
    memory_mib: int
    milli_gpu: int
    models: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str | None]

    def text(self, column: str) -> str:
        cell = self.cells.get(column)
        if cell is None:
            raise TraceError(f"{self.place}: column {column} is missing; the header has {list(self.cells)}")
        return cell

    def number(self, column: str) -> int:
        cell = self.text(column)
        if not (cell.isascii() and cell.isdigit()):
            raise TraceError(f"{self.place}: column {column}: {cell!r} is not a whole number")
        return int(cell)


def _read(path: Path, parse: Callable[[Row], T]) -> list[T]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file)
            return [parse(Row(f"{path}:{reader.line_num}", cells)) for cells in reader]
    except (OSError, UnicodeError, csv.Error) as error:
        raise TraceError(f"{path}: {error}") from error


def read_nodes(path: Path) -> list[Node]:
    """The nodes that have GPUs."""

    def node(row: Row) -> Node:
        sizes = row.number("cpu_milli"), row.number("memory_mib"), row.number("gpu")
        return Node(row.text("sn"), *sizes, row.text("model"))

    nodes = [one for one in _read(path, node) if one.gpus]
    if not nodes:
        raise TraceError(f"{path}: no node has a GPU")
    return nodes


def read_pods(path: Path) -> list[Pod]:
    def pod(row: Row) -> Pod:
        count, milli = row.number("num_gpu"), row.number("gpu_milli")
        if milli > WHOLE or (count > 1 and milli != WHOLE):
            raise TraceError(
                f"{row.place}: column gpu_milli: {count} x {milli} is neither part of a GPU nor whole ones"
            )
        models = tuple(sorted(set(row.text("gpu_spec").split("|")) - {""}))
        return Pod(row.number("cpu_milli"), row.number("memory_mib"), count * milli, models)

    pods = _read(path, pod)
    if not any(one.milli_gpu for one in pods):
        raise TraceError(f"{path}: no pod asks for a GPU")
    return pods


def gpu_capacity(nodes: Sequence[Node]) -> int:
    return WHOLE * sum(node.gpus for node in nodes)


def arrivals(pods: Sequence[Pod], milli_gpu: float, seed: int) -> list[Pod]:
    """The pods shuffled, then random copies of them, for as long as they ask for at most `milli_gpu` in all."""
    rng = random.Random(seed)
    shuffled = rng.sample(pods, len(pods))
    arrived: list[Pod] = []
    asked = 0
    while True:
        pod = shuffled[len(arrived)] if len(arrived) < len(shuffled) else rng.choice(pods)
        asked += pod.milli_gpu
        if asked > milli_gpu:
            return arrived
        arrived.append(pod)


def typical_workload(pods: Sequence[Pod]) -> list[Json]:
    shapes: list[Json] = []
    covered = 0
    for (milli_cpu, milli_gpu), count in Counter((pod.milli_cpu, pod.milli_gpu) for pod in pods).most_common():
        if covered >= TYPICAL_SHARE * len(pods):
            break
        shapes.append({"milliCpu": milli_cpu, "milliGpu": milli_gpu, "weight": count})
        covered += count
    return shapes


def node_manifest(node: Node) -> Json:
    labels = {"kubernetes.io/hostname": node.name, MODEL: node.model}
    offers = {
        "cpu": f"{node.milli_cpu}m",
        "memory": f"{node.memory_mib}Mi",
        "pods": "1000",
        GPU: str(WHOLE * node.gpus),
    }
    metadata = {"name": node.name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": offers}}


def pod_name(index: int) -> str:
    return f"pod-{index:06}"


def pod_manifest(index: int, pod: Pod) -> Json:
    gpu = {GPU: str(pod.milli_gpu)} if pod.milli_gpu else {}
    requests = {"cpu": f"{pod.milli_cpu}m", "memory": f"{pod.memory_mib}Mi", **gpu}
    spec: Json = {"containers": [{"name": "main", "image": "task", "resources": {"requests": requests, "limits": gpu}}]}
    if pod.models:
        term = {"matchExpressions": [{"key": MODEL, "operator": "In", "values": list(pod.models)}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec["affinity"] = {"nodeAffinity": required}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod_name(index)}, "spec": spec}


def policy_manifest(wasm: Path, mode: str, nodes: Sequence[Node], pods: Sequence[Pod]) -> Json:
    """`pods` is the whole trace, from which the expected workload is taken."""
    cpus = math.ceil(max(node.milli_cpu for node in nodes) / 1000)
    largest = {"cpus": cpus, "gpus": max(node.gpus for node in nodes)}
    args: Json = {"mode": mode, "largestNode": largest}
    if mode == "FragmentationAware":
        args["workload"] = typical_workload(pods)
    return {
        "apiVersion": "wasched.io/v1alpha1",
        "kind": "ClusterSchedulingPolicy",
        "metadata": {"name": "gpu-share"},
        "spec": {"source": str(wasm.resolve()), "args": args, "failurePolicy": "Fail"},
    }


def cluster(nodes: Sequence[Node], arrived: Sequence[Pod], *others: Json) -> Json:
    items = [*others, *map(node_manifest, nodes), *(pod_manifest(index, pod) for index, pod in enumerate(arrived))]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def add_trace_arguments(parser: argparse.ArgumentParser) -> None:
    def load(text: str) -> float:
        if not 0 < float(text) <= 100:
            raise argparse.ArgumentTypeError("must be more than 0 and at most 100")
        return float(text)

    parser.add_argument("nodes", type=Path, help="the node list, such as openb_node_list_all_node.csv")
    parser.add_argument("pods", type=Path, help="the pod list, such as openb_pod_list_default.csv")
    parser.add_argument("--load", type=load, default=1.3, help="GPU demand as a multiple of capacity (default: 1.3)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_trace_arguments(parser)
    parser.add_argument("--seed", type=int, default=1, help="for shuffling and resampling (default: 1)")
    parser.add_argument("--policy", type=Path, metavar="WASM", help="also write a policy object for this component")
    parser.add_argument("--mode", choices=MODES, default=MODES[0], help="the mode of that policy (default: BestFit)")
    options = parser.parse_args()
    try:
        nodes, pods = read_nodes(options.nodes), read_pods(options.pods)
    except TraceError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    policy = [policy_manifest(options.policy, options.mode, nodes, pods)] if options.policy else []
    print(json.dumps(cluster(nodes, arrivals(pods, options.load * gpu_capacity(nodes), options.seed), *policy)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
