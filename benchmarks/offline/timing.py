"""Runs the timer in benchmarks/timer, which times each scheduling cycle of a snapshot."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Iterable

from benchmarks import workloads
from benchmarks.binaries import Binaries
from benchmarks.tables import Table
from testcluster.manifests import Json


def workload(name: str, node_count: int, pod_count: int) -> list[Json]:
    return workloads.nodes(node_count, 1) + workloads.pods(name, pod_count, "default-scheduler", 1)


def measure(binaries: Binaries, objects: Iterable[Json], *flags: str) -> Json:
    """Returns the timer's figures for a snapshot. Their peak memory includes loading."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        for item in objects:
            print(json.dumps(item), file=file)
        file.flush()
        figures: Json = json.loads(subprocess.check_output([binaries.timer, file.name, *flags]))
        return figures


def fastest_run(binaries: Binaries, objects: list[Json], repeats: int, *flags: str) -> Json:
    """Other guests of a virtual machine's host can slow a run by half, and nothing speeds one up."""
    runs = (measure(binaries, objects, *flags) for _ in range(repeats))
    return min(runs, key=lambda run: run["groups"]["all"]["cpu_us"])


def print_time_by_plugin(caption: str, groups: dict[str, Json]) -> None:
    """Prints the microseconds per pod in each hook that takes at least one in some group, and in the host."""
    table = Table(caption)
    host = {name: group["cpu_us"] for name, group in groups.items()}
    for hook in next(iter(groups.values()))["hooks"]:
        times = {name: group["hooks"][hook]["us"] / group["pods"] for name, group in groups.items()}
        for name, micros in times.items():
            host[name] -= micros
        if max(times.values()) >= 1:
            table.add({"µs per pod": hook} | {name: round(micros) for name, micros in times.items()})
    table.add({"µs per pod": "The host, outside calls"} | {name: round(micros) for name, micros in host.items()})
