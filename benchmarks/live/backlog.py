"""Lets kube-scheduler and then `wasched run` drain a backlog of pods onto empty nodes.

kube-scheduler samples nodes as it does by default, and wasched judges them all. Both write events. The exit status is 1
if wasched misses a target.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from benchmarks import devices, options, workloads
from benchmarks.binaries import Binaries
from benchmarks.live import drain
from benchmarks.live.schedulers import add_alone_option, compared
from benchmarks.tables import Table, TargetMissed
from testcluster.manifests import as_list

# How many times less CPU per pod wasched is to use.
CPU_TARGETS = {"basic": 10, "mixed": 10, "unique": 4, "devices": 10}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "workloads", list(workloads.WORKLOADS))
    options.add_count(parser, "--nodes", 5000)
    options.add_count(parser, "--pods", 3000)
    _add_shared_arguments(parser)


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--nodes", 500, f"of {devices.PER_NODE} devices each")
    parser.add_argument("--pods", type=options.positive, metavar="N", help="(default: one for each device)")
    _add_shared_arguments(parser)


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--all-nodes", action="store_true", help="have kube-scheduler score every node")
    parser.add_argument("--dump", type=Path, metavar="FILE", help="only write one workload's objects, as a List")
    add_alone_option(parser)


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    _compare(binaries, [drain.plain_backlog(name, args.nodes, args.pods, args.seed) for name in args.workloads], args)


def run_devices(binaries: Binaries, args: argparse.Namespace) -> None:
    pod_count = args.pods or devices.PER_NODE * args.nodes
    _compare(binaries, [drain.device_backlog(args.nodes, pod_count, args.seed)], args)


def _compare(binaries: Binaries, backlogs: list[drain.Backlog], args: argparse.Namespace) -> None:
    if args.dump:
        _dump(backlogs, args.dump)
        return
    schedulers = compared(binaries, args.alone, args.all_nodes)
    table = Table(f"{len(backlogs[0].pods):,} pods onto {args.nodes:,} empty nodes")
    checks: list[tuple[str, str, str, bool]] = []
    for backlog in backlogs:
        outcomes = []
        for scheduler in schedulers:
            outcomes.append(drain.measure(scheduler, backlog))
            table.add({"Workload": backlog.name, "Scheduler": scheduler.name, **_cells(outcomes[-1])})
        own = outcomes[-1]
        targets = [(f"{count} {fault}", "none", count == 0) for fault, count in own.faults.items()]
        if not args.alone:
            targets += _relative_targets(own.figures, outcomes[0].figures, CPU_TARGETS[backlog.name])
        checks += [(backlog.name, *target) for target in targets]

    table = Table("wasched against its targets")
    for workload, result, target, is_met in checks:
        table.add({"Workload": workload, "Result": result, "Target": target, "Met": "yes" if is_met else "NO"})
    if not all(is_met for *_, is_met in checks):
        raise TargetMissed


def _dump(backlogs: list[drain.Backlog], path: Path) -> None:
    if len(backlogs) > 1:
        raise SystemExit("--dump needs the name of one workload")
    backlog = backlogs[0]
    path.write_text(json.dumps(as_list(backlog.nodes + backlog.device_objects + backlog.pods)))


def _cells(outcome: drain.Outcome) -> dict[str, object]:
    figures = outcome.figures
    return {
        "CPU ms per pod": f"{figures.cpu_ms_per_pod:.3f}",
        "CPU s since launch": f"{figures.cpu_seconds_since_launch:.2f}",
        "Pods/s": round(figures.pods_per_second),
        "Peak MiB": figures.peak_mib,
        "First binding, s": f"{figures.first_binding_seconds:.2f}",
        "Events": outcome.events,
        "Faults": sum(outcome.faults.values()),
    }


def _relative_targets(own: drain.Figures, peer: drain.Figures, cpu_target: int) -> list[tuple[str, str, bool]]:
    """For each target that is relative to kube-scheduler: the result, the target, and whether it is met."""
    if not own.cpu_ms_per_pod:
        raise SystemExit("too few pods: their CPU time is less than the kernel can tell")
    saving = peer.cpu_ms_per_pod / own.cpu_ms_per_pod
    speed = own.pods_per_second / peer.pods_per_second
    memory = own.peak_mib / peer.peak_mib
    return [
        (f"{saving:.1f}x less CPU per pod", f"{cpu_target}x", saving >= cpu_target),
        (f"{speed:.2f}x the pods per second", "more", speed > 1),
        (f"{memory:.2f}x the peak memory", "less", memory < 1),
    ]
