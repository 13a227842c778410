"""What ordinary pods pay for pods of high priority that preemption cannot help.

Each node has 8 cores, and holds a resident of low priority with 2 and one of the highest priority with 4. A parked pod
asks for 6. It is smaller than a node and has a victim on each, so a scheduler has to try preemption to learn that it
frees too little.
"""

from __future__ import annotations

import time

from api_client import Json
from benchmarks.manifests import plain_node, plain_pods, spread_over
from benchmarks.schedulers import Scheduler
from benchmarks.tables import Table, percentile
from benchmarks.traffic import create_all, delete_all, repeat
from benchmarks.watches import Arrivals
from benchmarks.writes import count_writes, wait_for_first_round
from control_plane import ControlPlane, control_plane

PRIORITIES = {"high": 1000, "highest": 2000}


def run(schedulers: list[Scheduler], node_count: int, pod_count: int, seconds: int) -> None:
    table = Table(f"parked: {node_count} nodes, {pod_count} parked pods, 1 ordinary pod/s, {seconds} s")
    nodes = [plain_node(f"node-{index:05}", "8") for index in range(node_count)]
    victims = spread_over(nodes, plain_pods("low", node_count, "2"))
    protected = spread_over(nodes, plain_pods("highest", node_count, "4", "highest"))
    with control_plane() as plane:
        create_all(plane, [_priority_class(name, value) for name, value in PRIORITIES.items()])
        create_all(plane, nodes + victims + protected)
        leftovers: list[Json] = []
        for turn, scheduler in enumerate(schedulers):
            # Each run gets new parked pods, so that no scheduler finds their statuses already written.
            delete_all(plane, leftovers)
            parked = plain_pods(f"parked{turn}", pod_count, "6", "high")
            ordinary = plain_pods(f"ordinary{turn}", seconds, "100m")
            create_all(plane, parked)
            table.add(_measure(plane, scheduler, parked, ordinary, seconds))
            leftovers = parked + ordinary


def _measure(
    plane: ControlPlane, scheduler: Scheduler, parked: list[Json], ordinary: list[Json], seconds: int
) -> dict[str, object]:
    arrivals = Arrivals(plane, ordinary)
    with scheduler.running(plane) as process:
        first_round = wait_for_first_round(plane, process, parked)
        writes_before = count_writes(plane)
        cpu_before = process.cpu_seconds()
        start = time.monotonic()
        repeat(plane, {arrivals.create: 1}, seconds)
        share = (process.cpu_seconds() - cpu_before) / (time.monotonic() - start)
        writes = count_writes(plane) - writes_before
        waits = arrivals.waits_ms(process)
    return {
        "Scheduler": scheduler.name,
        "First round, s": f"{first_round:.1f}",
        "Share of a core": f"{share:.1%}",
        "Bound": f"{len(waits)} of {len(ordinary)}",
        "Median wait, ms": percentile(waits, 50),
        "Worst wait, ms": percentile(waits, 100),
        "Status writes": writes.statuses,
        "Event writes": writes.events,
    }


def _priority_class(name: str, value: int) -> Json:
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}
