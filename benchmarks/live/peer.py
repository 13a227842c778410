"""Compares the offline cycle of wasched with kube-scheduler, which scores every node as it drains a backlog.

kube-scheduler's figure includes its cost of watching, binding and events, and wasched's does not.
"""

from __future__ import annotations

import argparse

from benchmarks import options, workloads
from benchmarks.binaries import Binaries
from benchmarks.live import drain
from benchmarks.live.schedulers import kube_scheduler
from benchmarks.offline import timing
from benchmarks.tables import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--nodes", 5000)
    options.add_count(parser, "--pods", 3000)


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    table = Table(f"{args.pods:,} pods on {args.nodes:,} nodes")
    for name in workloads.WORKLOADS:
        backlog = drain.plain_backlog(name, args.nodes, args.pods, seed=1)
        theirs = 1000 * drain.measure(kube_scheduler(all_nodes=True), backlog).figures.cpu_ms_per_pod
        ours = timing.measure(binaries, timing.workload(name, args.nodes, args.pods))["groups"]["all"]["cpu_us"]
        table.add(
            {
                "Workload": name,
                "kube-scheduler, CPU µs per pod": round(theirs),
                "wasched": round(ours),
                "Times less": round(theirs / ours),
            }
        )
