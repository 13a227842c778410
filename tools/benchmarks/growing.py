"""What a scheduler writes about pods that fit nowhere, while the cluster grows.

Each new node changes the count in every such pod's message, "0/100 nodes are available", though it helps none of them.
"""

from __future__ import annotations

from api_client import ApiClient
from benchmarks.manifests import plain_node, plain_pods
from benchmarks.schedulers import Scheduler
from benchmarks.tables import Table
from benchmarks.traffic import call_count, create_all, repeat
from benchmarks.writes import count_writes, wait_for_first_round
from control_plane import control_plane

NODES_PER_SECOND = 1 / 3


def run(schedulers: list[Scheduler], node_count: int, pod_count: int, seconds: int) -> None:
    added = call_count(NODES_PER_SECOND, seconds)
    table = Table(f"growing: {node_count} nodes and {added} more in {seconds} s, {pod_count} pods that fit nowhere")
    for scheduler in schedulers:
        table.add(_measure(scheduler, node_count, pod_count, seconds))


def _measure(scheduler: Scheduler, node_count: int, pod_count: int, seconds: int) -> dict[str, object]:
    nodes = [plain_node(f"node-{index:05}", "8") for index in range(node_count)]
    pods = plain_pods("large", pod_count, "100")
    # A new control plane starts sooner than thousands of pods are deleted.
    with control_plane() as plane:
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
