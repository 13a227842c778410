"""Times the scheduling cycle of the default profile for each workload, and breaks one size down by plugin."""

from __future__ import annotations

import argparse

from benchmarks import options, workloads
from benchmarks.binaries import Binaries
from benchmarks.offline import timing
from benchmarks.tables import Table

USUAL_NODES = 5000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node_counts(parser, 500, USUAL_NODES, 50_000)
    options.add_count(parser, "--pods", 3000)
    options.add_count(parser, "--repeats", 3, "runs, of which the fastest counts")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    sizes = options.node_counts(args)
    detailed_size = USUAL_NODES if USUAL_NODES in sizes else sizes[0]
    detailed_groups = {}
    table = Table(f"{args.pods:,} pods, as the fastest of {args.repeats} runs")
    for name in workloads.WORKLOADS:
        for size in sizes:
            figures = timing.fastest_run(binaries, timing.workload(name, size, args.pods), args.repeats)
            group = figures["groups"]["all"]
            table.add(
                {
                    "Workload": name,
                    "Nodes": size,
                    "Placed": group["placed"],
                    "CPU µs per pod": round(group["cpu_us"]),
                    "Median µs": round(group["median_us"]),
                    "99th percentile µs": round(group["p99_us"]),
                    "Peak MiB": figures["peak_mib"],
                }
            )
            if size == detailed_size:
                detailed_groups[name] = group
    timing.print_time_by_plugin(f"By plugin, on {detailed_size:,} nodes", detailed_groups)
