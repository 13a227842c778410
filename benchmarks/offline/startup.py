"""Times the README's example from start to exit, with compiled code in the cache."""

from __future__ import annotations

import argparse
import statistics
import time

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.tables import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--repeats", 11, "runs, of which the median counts")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    binaries.run_example()
    seconds = []
    for _ in range(args.repeats):
        started = time.perf_counter()
        binaries.run_example()
        seconds.append(time.perf_counter() - started)
    table = Table("The README's example, from start to exit")
    table.add({"Runs": args.repeats, "Median, s": f"{statistics.median(seconds):.3f}"})
