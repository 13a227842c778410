"""The command line of `tools/bench`: it lists the benchmarks, and runs those that are named."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from benchmarks.binaries import Binaries, tuned_binaries
from benchmarks.live import backlog, growing, parked, peer, recording, steady, tenants, workers
from benchmarks.offline import calls, constraints, cycles, gangs, languages, packing, questions, startup
from benchmarks.tables import TargetMissed


@dataclass(frozen=True)
class Benchmark:
    summary: str
    description: str | None
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[Binaries, argparse.Namespace], None]

    @staticmethod
    def of(module: ModuleType, summary: str) -> Benchmark:
        return Benchmark(summary, module.__doc__, module.add_arguments, module.run)


OFFLINE = {
    "cycles": Benchmark.of(cycles, "the scheduling cycle for three workloads and three sizes, and by plugin"),
    "calls": Benchmark.of(calls, "one call of each built-in plugin, with nothing reused"),
    "crowded": Benchmark.of(constraints, "pods that spread, repel, claim volumes or preempt, in a full cluster"),
    "storage": Benchmark.of(constraints, "pods with each kind of claim"),
    "lvm-thick": Benchmark.of(constraints, "pods with claims on LVM volume groups"),
    "lvm-thin": Benchmark.of(constraints, "pods with claims on thin LVM pools"),
    "lvm-topolvm": Benchmark.of(constraints, "pods with claims on TopoLVM"),
    "vms": Benchmark.of(constraints, "virtual machines with disks, networks and GPUs"),
    "packing": Benchmark.of(packing, "how many device requests first fit and tight packing place"),
    "gangs": Benchmark.of(gangs, "gangs that fit, wait and preempt, against plain pods"),
    "questions": Benchmark.of(questions, "a drain, a growth, an audit and a comparison, on a full cluster"),
    "startup": Benchmark.of(startup, "the README's example, from start to exit"),
}
TOOLCHAINS = {"languages": Benchmark.of(languages, "building, compiling and calling one rule in each language")}
LIVE = {
    "steady": Benchmark.of(steady, "both schedulers in a cluster where pods and nodes come and go"),
    "parked": Benchmark.of(parked, "both schedulers beside pods that preemption cannot help"),
    "growing": Benchmark.of(growing, "both schedulers beside pods that fit nowhere, while nodes are added"),
    "backlog": Benchmark.of(backlog, "both schedulers as they drain a backlog onto empty nodes"),
    "devices": Benchmark(
        "as backlog, with pods that claim a device each",
        backlog.__doc__,
        backlog.add_device_arguments,
        backlog.run_devices,
    ),
    "peer": Benchmark.of(peer, "the offline cycle against kube-scheduler scoring every node"),
    "recording": Benchmark.of(recording, "what --record costs, and how long replays take"),
    "tenants": Benchmark.of(tenants, "what hostile tenants cost the others"),
    "workers": Benchmark.of(workers, "the memory of many tenants' workers, and the time to restart one"),
}
BENCHMARKS = OFFLINE | TOOLCHAINS | LIVE
SECTIONS = {
    "Offline; all of these run if no name is given:": OFFLINE,
    "With the toolchains of other languages:": TOOLCHAINS,
    "Against etcd and kube-apiserver, from $KUBE_BIN or PATH:": LIVE,
}


def _overview() -> str:
    lines = ["Runs benchmarks, and prints Markdown tables. Use a quiet machine."]
    for heading, benchmarks in SECTIONS.items():
        lines += ["", heading, *(f"  {name:<12} {benchmark.summary}" for name, benchmark in benchmarks.items())]
    return "\n".join([*lines, "", "`tools/bench NAME --help` describes one benchmark and its options."])


def _parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """A parser with the options that every benchmark has."""
    parser = argparse.ArgumentParser(
        prog=f"tools/bench {name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="use the wasched and wasched-bench in DIR")
    parser.add_argument("--no-build", action="store_true", help="use the last optimised build as it is")
    return parser


def _parse(words: list[str]) -> list[argparse.Namespace]:
    """Returns the arguments of each named benchmark. An option goes to all the benchmarks that have it."""
    names = [word for word in words if word in BENCHMARKS]
    rest = [word for word in words if word not in BENCHMARKS]
    overview = _parser("[NAME]...", _overview())
    if len(names) != 1:
        overview.parse_known_args(rest)  # This answers --help.
    runs = []
    unknown = set(rest)
    for name in names or OFFLINE:
        parser = _parser(name, BENCHMARKS[name].description)
        BENCHMARKS[name].add_arguments(parser)
        args, unused = parser.parse_known_intermixed_args(rest, argparse.Namespace(name=name))
        unknown &= set(unused)
        runs.append(args)
    if unknown:
        overview.error(f"no such benchmark or option: {' '.join(word for word in rest if word in unknown)}")
    return runs


def main() -> None:
    runs = _parse(sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that the schedulers are stopped.
    shared = runs[0]
    binaries = Binaries(shared.binaries.resolve()) if shared.binaries else tuned_binaries(build=not shared.no_build)
    binaries.prefer_own_control_plane()
    missed = []
    for args in runs:
        print(f"## {args.name}", flush=True)
        try:
            BENCHMARKS[args.name].run(binaries, args)
        except TargetMissed:
            missed.append(args.name)
        print(flush=True)
    if missed:
        sys.exit(f"targets were missed in: {', '.join(missed)}")


if __name__ == "__main__":
    main()
