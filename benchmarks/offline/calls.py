"""Times one call of each built-in plugin about all nodes, with a fresh instance and nothing reused."""

from __future__ import annotations

import argparse

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.offline import timing
from benchmarks.tables import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node_counts(parser, 5000)
    options.add_count(parser, "--pods", 1000)
    options.add_count(parser, "--repeats", 3, "runs, of which the fastest counts")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    for size in options.node_counts(args):
        figures = timing.fastest_run(binaries, timing.workload("unique", size, args.pods), args.repeats, "--no-reuse")
        table = Table(f"One call about {size:,} nodes")
        for name, hook in figures["groups"]["all"]["hooks"].items():
            if calls := hook["calls"]:
                table.add({"Call": name, "µs": round(hook["us"] / calls), "Fuel": hook["fuel"] // calls})
