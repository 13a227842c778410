"""What ordinary pods pay for pods of high priority that preemption cannot help.

Each node has 8 cores, and holds a resident of low priority with 2 and one of the highest priority with 4. A parked pod
asks for 6. It is smaller than a node and has a victim on each, so a scheduler has to try preemption to learn that it
frees too little.
"""

from __future__ import annotations

import argparse
import time

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.live.batches import plain_pods, spread_over
from benchmarks.live.installation import control_plane_with_crds
from benchmarks.live.schedulers import Scheduler, add_alone_option, compared
from benchmarks.live.traffic import create_all, delete_all, repeat
from benchmarks.live.watches import Arrivals
from benchmarks.live.writes import count_writes, wait_for_first_round
from benchmarks.manifests import (
    node_name,
    plain_node,
    priority_class,
)
from benchmarks.tables import Table, percentile
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    Json,
)

PRIORITIES = {"high": 1000, "highest": 2000}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--nodes", 3000)
    options.add_count(parser, "--pods", 3000, "that are parked")
    options.add_count(parser, "--seconds", 40, "to measure for")
    add_alone_option(parser)


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    table = Table(f"{args.nodes} nodes, {args.pods} parked pods, 1 ordinary pod/s, {args.seconds} s")
    nodes = [plain_node(node_name(index), "8") for index in range(args.nodes)]
    victims = spread_over(nodes, plain_pods("low", args.nodes, "2"))
    protected = spread_over(nodes, plain_pods("highest", args.nodes, "4", "highest"))
    with control_plane_with_crds() as plane:
        create_all(plane, [priority_class(name, value) for name, value in PRIORITIES.items()])
        create_all(plane, nodes + victims + protected)
        leftovers: list[Json] = []
        for turn, scheduler in enumerate(compared(binaries, args.alone)):
            # Each run gets new parked pods, so that no scheduler finds their statuses already written.
            delete_all(plane, leftovers)
            parked = plain_pods(f"parked{turn}", args.pods, "6", "high")
            ordinary = plain_pods(f"ordinary{turn}", args.seconds, "100m")
            create_all(plane, parked)
            table.add(_measure(plane, scheduler, parked, ordinary, args.seconds))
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
