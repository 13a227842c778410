"""What gangs cost offline, against plain pods on the same fleet: nodes in racks of 20, partly filled.

Each time is the least `scheduling_seconds` of several runs, and the snapshots of one table take turns.
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.manifests import (
    node_name,
    plain_node,
    pod,
)
from benchmarks.tables import Table
from testcluster.manifests import (
    Json,
    as_list,
)

RACK = "example.com/rack"
RACK_SIZE = 20
CORES = 16
RESIDENT_CORES = 4
SMALL_GANG = 16
WAITING_GANGS = 10
# The label and the taint of the last rack in the fleet that has waiting gangs.
RESERVED = "example.com/reserved"


@dataclass(frozen=True)
class Case:
    """A snapshot, with how many pods must be placed for its time to mean anything."""

    binary: Path
    objects: list[Json]
    placed: int


@dataclass(frozen=True)
class Cost:
    seconds: float
    calls: int
    preempted: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node_counts(parser, 5000)
    options.add_count(parser, "--repeats", 5, "runs of each snapshot, of which the fastest counts")
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="another wasched binary to time plain pods on")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    for node_count in options.node_counts(args):
        _run_size(Path(binaries.wasched), node_count, args.repeats, args.baseline)


def _run_size(binary: Path, node_count: int, repeats: int, baseline: Path | None) -> None:
    if node_count < 2 * RACK_SIZE:
        raise SystemExit(f"gangs needs at least {2 * RACK_SIZE} nodes")
    nodes = [_node(index) for index in range(node_count)]
    rng = random.Random(1)
    fleet = nodes + [made for node in nodes for made in _residents(node, rng.randrange(CORES // RESIDENT_CORES))]
    _placing(binary, fleet, node_count, repeats)
    _waiting(binary, fleet, node_count, repeats)
    _preempting(binary, nodes, repeats)
    if baseline:
        _against_baseline(binary, baseline, fleet, node_count, repeats)


def _placing(binary: Path, fleet: list[Json], node_count: int, repeats: int) -> None:
    large = node_count // 5
    gang_count = max(node_count // 25, 1)
    many = gang_count * SMALL_GANG
    in_racks = [member for index in range(gang_count) for member in _gang(f"small-{index}", SMALL_GANG, in_rack=True)]
    batches = [_plain(large), _gang("large", large), _plain(many), in_racks]
    separate, whole, plain, racked = _measure([Case(binary, fleet + pods, len(pods)) for pods in batches], repeats)

    table = Table(f"Gangs that fit, on {node_count:,} nodes in racks of {RACK_SIZE}")
    rows = [
        (f"{large:,} like pods", whole.seconds, f"{large:,} separate pods", separate.seconds, 3),
        (
            f"{SMALL_GANG} in one rack, mean of {gang_count:,}",
            racked.seconds / gang_count,
            f"one plain pod, mean of {many:,}",
            plain.seconds / many,
            50,
        ),
    ]
    for gang, seconds, other, other_seconds, target in rows:
        times = {"Gang": gang, "Its ms": _millis(seconds), "Against": other, "ms": _millis(other_seconds)}
        table.add({**times, "Ratio": f"{seconds / other_seconds:.2f}", "Target": f"under {target}"})


def _waiting(binary: Path, fleet: list[Json], node_count: int, repeats: int) -> None:
    """The gangs may use only the last rack, where one member too few fits. The plain pods may use all but that rack."""
    reserved = [_node(node_count + index) for index in range(SMALL_GANG - 1)]
    for node in reserved:
        node["metadata"]["labels"] |= {RACK: "reserved", RESERVED: "yes"}
        node["spec"] = {"taints": [{"key": RESERVED, "effect": "NoSchedule"}]}
    gangs = [
        member for index in range(WAITING_GANGS) for member in _gang(f"wide-{index}", SMALL_GANG, CORES, in_rack=True)
    ]
    for member in gangs:
        member["spec"] |= {"nodeSelector": {RESERVED: "yes"}, "tolerations": [{"key": RESERVED, "operator": "Exists"}]}

    few = node_count // 5
    many = 3 * few
    objects = fleet + reserved
    cases = [Case(binary, objects + waiting + _plain(count), count) for count in (few, many) for waiting in ([], gangs)]
    *runs, attempts = _measure([*cases, Case(binary, objects + gangs, 0)], repeats)

    table = Table(
        f"Plain pods behind {WAITING_GANGS} waiting gangs of {SMALL_GANG}. Alone, those take {attempts.calls:,} calls, "
        f"and {_millis(attempts.seconds / WAITING_GANGS)} ms for each failing attempt."
    )
    for count, alone, behind in zip((few, many), runs[::2], runs[1::2], strict=True):
        table.add(
            {
                "Pods": f"{count:,}",
                "Calls alone": f"{alone.calls:,}",
                "Calls added, beyond the gangs' own": f"{behind.calls - alone.calls - attempts.calls:+,}",
                "ms alone": _millis(alone.seconds),
                "ms with the gangs": _millis(behind.seconds),
            }
        )


def _preempting(binary: Path, nodes: list[Json], repeats: int) -> None:
    full = nodes + [made for node in nodes for made in _residents(node, CORES // RESIDENT_CORES)]
    preemptors = {
        "One plain pod": _plain(1, CORES // 2),
        f"A gang of {SMALL_GANG}": _gang("urgent", SMALL_GANG, CORES // 2),
        f"A gang of {SMALL_GANG} in one rack": _gang("urgent", SMALL_GANG, CORES // 2, in_rack=True),
    }
    for pods in preemptors.values():
        for preemptor in pods:
            preemptor["spec"]["priority"] = 1000
    costs = _measure([Case(binary, full + pods, len(pods)) for pods in preemptors.values()], repeats)

    table = Table(f"One preemption on {len(nodes):,} full nodes, with the placement that follows it")
    for name, cost in zip(preemptors, costs, strict=True):
        ratio = f"{cost.seconds / costs[0].seconds:.1f}"
        table.add({"Preemptor": name, "Victims": cost.preempted, "ms": _millis(cost.seconds), "Ratio": ratio})


def _against_baseline(binary: Path, baseline: Path, fleet: list[Json], node_count: int, repeats: int) -> None:
    pods = _plain(node_count)
    costs = _measure([Case(program, fleet + pods, len(pods)) for program in (baseline, binary)], repeats)
    table = Table(f"{len(pods):,} pods that are in no gang")
    for name, cost in zip(("Baseline", "This build"), costs, strict=True):
        ratio = f"{cost.seconds / costs[0].seconds:.2f}"
        table.add({"Binary": name, "Calls": f"{cost.calls:,}", "ms": _millis(cost.seconds), "Ratio": ratio})


def _measure(cases: Sequence[Case], repeats: int) -> list[Cost]:
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.json") for index in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            path.write_text(json.dumps(as_list(case.objects)))
        rounds = [[_schedule(case, path) for path, case in zip(paths, cases, strict=True)] for _ in range(repeats)]
    return [min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds, strict=True)]


def _schedule(case: Case, path: Path) -> Cost:
    summary = json.loads(subprocess.check_output([case.binary, "schedule", "-f", path, "-o", "json"]))["summary"]
    policies = summary["policies"].values()
    failures = sum(policy["failures"] for policy in policies)
    if summary["placed"] != case.placed or failures:
        raise SystemExit(f"{summary['placed']} pods of {case.placed} are placed, and {failures} calls have failed")
    return Cost(summary["scheduling_seconds"], sum(policy["calls"] for policy in policies), summary["preempted"])


def _node(index: int) -> Json:
    node = plain_node(node_name(index), str(CORES))
    node["metadata"]["labels"][RACK] = f"rack-{index // RACK_SIZE:03}"
    return node


def _residents(node: Json, count: int) -> list[Json]:
    name = node["metadata"]["name"]
    return [pod(f"{name}-{index}", "resident", str(RESIDENT_CORES), nodeName=name) for index in range(count)]


def _plain(count: int, cores: int = 2) -> list[Json]:
    return [pod(f"plain-{index:05}", "trainer", str(cores)) for index in range(count)]


def _gang(name: str, size: int, cores: int = 2, in_rack: bool = False) -> list[Json]:
    members = [pod(f"{name}-{index:05}", "trainer", str(cores)) for index in range(size)]
    annotations = {
        "gang.scheduling.koordinator.sh/name": name,
        "gang.scheduling.koordinator.sh/min-available": str(size),
        **({"wasched.io/required-topology": RACK} if in_rack else {}),
    }
    for member in members:
        member["metadata"]["annotations"] = annotations
    return members


def _millis(seconds: float) -> str:
    return f"{1000 * seconds:,.3f}" if seconds < 0.01 else f"{1000 * seconds:,.1f}"
