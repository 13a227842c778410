#!/usr/bin/env python3
"""Fills the openb cluster under each mode of the gpu-share policy, and prints how much of its GPU was allocated."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import convert
from convert import WHOLE, Json, Node, Pod

DEVICES = "example.com/gpu-devices"
CONFIG = Path(__file__).resolve().parent.parent / "scheduler.yaml"


class RunError(Exception):
    """wasched failed, or its answer cannot be right."""


def schedule(wasched: str, cluster: Json, seed: int) -> Json:
    command = [wasched, "schedule", "-f", "-", "--config", str(CONFIG), "--seed", str(seed), "-o", "json"]
    try:
        done = subprocess.run(command, input=json.dumps(cluster), stdout=subprocess.PIPE, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise RunError(str(error)) from error
    report: Json = json.loads(done.stdout)
    return report


def allocation(nodes: Sequence[Node], arrived: Sequence[Pod], report: Json) -> float:
    """The percentage of GPU that placed pods hold, summed device by device so that a double booking cannot count."""
    pods = {f"default/{convert.pod_name(index)}": pod for index, pod in enumerate(arrived)}
    gpus = {node.name: node.gpus for node in nodes}
    used: Counter[tuple[str, int]] = Counter()
    for result in report["results"]:
        milli, node = pods[result["pod"]].milli_gpu, result["node"]
        if node is None or milli == 0:
            continue
        for device in map(int, result["annotations"][DEVICES].split(",")):
            used[node, device] += min(milli, WHOLE)
            if device >= gpus[node] or used[node, device] > WHOLE:
                raise RunError(f"{result['pod']} got GPU {device} of {node}, which had no room for it")
    return 100 * used.total() / convert.gpu_capacity(nodes)


def run(options: argparse.Namespace) -> None:
    nodes, pods = convert.read_nodes(options.nodes), convert.read_pods(options.pods)
    for mode in [options.mode] if options.mode else convert.MODES:
        policy = convert.policy_manifest(options.policy, mode, nodes, pods)
        policy["spec"]["args"].update(options.args)
        shares, seconds, count = [], 0.0, 0
        for seed in range(1, options.seeds + 1):
            arrived = convert.arrivals(pods, options.load * convert.gpu_capacity(nodes), seed)
            report = schedule(options.wasched, convert.cluster(nodes, arrived, policy), seed)
            shares.append(allocation(nodes, arrived, report))
            seconds += report["summary"]["scheduling_seconds"]
            count += len(arrived)
            print(f"{mode}, seed {seed}: {shares[-1]:.2f}%", file=sys.stderr)
        spread = f"{min(shares):.2f} to {max(shares):.2f}"
        print(
            f"{mode}: mean {statistics.mean(shares):.2f}% ({spread}), {1000 * seconds / max(count, 1):.2f} ms per pod"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    convert.add_trace_arguments(parser)
    parser.add_argument("--policy", type=Path, metavar="WASM", required=True, help="the gpu-share component")
    parser.add_argument("--wasched", default="wasched", help="the binary to run (default: wasched)")
    parser.add_argument("--seeds", type=int, default=10, help="how many runs of each mode (default: 10)")
    parser.add_argument("--mode", choices=convert.MODES, help="run only this mode")
    parser.add_argument("--args", type=json.loads, default={}, metavar="JSON", help="further arguments for the policy")
    options = parser.parse_args()
    if not isinstance(options.args, dict):
        parser.error("--args must be a JSON object")
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    try:
        run(options)
    except (convert.TraceError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, convert.TraceError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
