"""What a scheduler writes about pods that fit nowhere, while the cluster grows.

Each new node changes the count in every such pod's message, "0/100 nodes are available", though it helps none of them.
"""

from __future__ import annotations

import argparse

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.live.batches import plain_pods
from benchmarks.live.installation import control_plane_with_crds
from benchmarks.live.schedulers import Scheduler, add_alone_option, compared
from benchmarks.live.traffic import call_count, create_all, repeat
from benchmarks.live.writes import count_writes, wait_for_first_round
from benchmarks.manifests import (
    node_name,
    plain_node,
)
from benchmarks.tables import Table
from testcluster.api_client import ApiClient

NODES_PER_SECOND = 1 / 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--nodes", 100, "at the start")
    options.add_count(parser, "--pods", 5000, "that fit nowhere")
    options.add_count(parser, "--seconds", 41, "to measure for")
    add_alone_option(parser)


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    added = call_count(NODES_PER_SECOND, args.seconds)
    table = Table(f"{args.nodes} nodes and {added} more in {args.seconds} s, {args.pods} pods that fit nowhere")
    for scheduler in compared(binaries, args.alone):
        table.add(_measure(scheduler, args.nodes, args.pods, args.seconds))


def _measure(scheduler: Scheduler, node_count: int, pod_count: int, seconds: int) -> dict[str, object]:
    nodes = [plain_node(node_name(index), "8") for index in range(node_count)]
    pods = plain_pods("large", pod_count, "100")
    # A new control plane starts sooner than thousands of pods are deleted.
    with control_plane_with_crds() as plane:
        create_all(plane, nodes + pods)
        with scheduler.running(plane) as process:
            first_round = wait_for_first_round(plane, process, pods)
            writes_before = count_writes(plane)
            cpu_before = process.cpu_seconds()
            repeat(plane, {_add_node: NODES_PER_SECOND}, seconds)
            cpu = process.cpu_seconds() - cpu_before
            writes = count_writes(plane) - writes_before
    return {
        "Scheduler": scheduler.name,
        "First round, s": f"{first_round:.1f}",
        "Status writes": writes.statuses,
        "Event writes": writes.events,
        "CPU, s": f"{cpu:.2f}",
    }


def _add_node(api: ApiClient, index: int) -> None:
    api.create(plain_node(f"small-{index:05}", "2"))
