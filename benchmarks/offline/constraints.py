"""Compares the cycles of pods that have constraints with those of plain pods in one cluster. Nothing is reused."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from functools import partial

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.offline import timing
from benchmarks.offline.snapshots import crowded, lvm, storage, vms
from benchmarks.offline.snapshots.groups import PLAIN
from benchmarks.tables import Table
from testcluster.manifests import Json

# Each function takes the number of nodes.
SNAPSHOTS: dict[str, Callable[[int], Iterable[Json]]] = {
    "crowded": crowded.snapshot,
    "storage": storage.snapshot,
    **{f"lvm-{kind}": partial(lvm.snapshot, kind) for kind in lvm.CLASSES},
    "vms": vms.snapshot,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node_counts(parser, 5000)
    parser.add_argument("--plugins", action="store_true", help="also break the times down by plugin")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    for size in options.node_counts(args):
        figures = timing.measure(binaries, SNAPSHOTS[args.name](size), "--no-reuse")
        plain = figures["groups"][PLAIN]
        groups = {PLAIN: plain, **figures["groups"]}
        table = Table(f"{size:,} nodes, which load in {figures['loading_s']:.1f} s; {figures['peak_mib']} MiB at peak")
        for name, group in groups.items():
            table.add(
                {
                    "Pod": name,
                    "Placed or nominated": f"{group['placed'] + group['nominated']} of {group['pods']}",
                    "Median µs": round(group["median_us"]),
                    "Mean CPU µs": round(group["cpu_us"]),
                    "Times a plain pod": f"{group['median_us'] / plain['median_us']:.1f}",
                }
            )
        if args.plugins:
            timing.print_time_by_plugin("By plugin", groups)
