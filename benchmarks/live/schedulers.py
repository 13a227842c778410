"""Runs a scheduler against a control plane, and reads what its process uses."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from benchmarks.binaries import Binaries
from benchmarks.manifests import (
    SCHEDULER_NAME,
)
from testcluster.control_plane import ControlPlane, running


@dataclass(frozen=True)
class Process:
    """A running scheduler."""

    child: Popen[bytes]

    def check(self) -> None:
        """Ends the benchmark if the scheduler has exited."""
        if self.child.poll() is not None:
            raise SystemExit(f"the scheduler exited with status {self.child.returncode}")

    def cpu_seconds(self) -> float:
        """User and system time so far, in the kernel's ticks of 10 ms."""
        self.check()
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> int:
        self.check()
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) // 1024


@dataclass(frozen=True)
class Scheduler:
    name: str
    command: Callable[[ControlPlane], list[str]]

    @contextmanager
    def running(self, plane: ControlPlane) -> Iterator[Process]:
        """Runs the scheduler for the length of the block, and shows the end of its log if the block fails."""
        log = plane.directory / "scheduler.log"
        with running(self.command(plane), log) as child:
            try:
                yield Process(child)
            except BaseException:
                print(log.read_text(errors="replace")[-2000:], file=sys.stderr)
                raise


def kube_scheduler(all_nodes: bool = False) -> Scheduler:
    """kube-scheduler without its client's rate limit. It scores a sample of the nodes, unless `all_nodes` is set."""

    def command(plane: ControlPlane) -> list[str]:
        config = {
            "clientConnection": {"kubeconfig": plane.kubeconfig, "qps": 10000, "burst": 10000},
            "percentageOfNodesToScore": 100 if all_nodes else 0,
            "profiles": [{"schedulerName": SCHEDULER_NAME}],
        }
        return plane.kube_scheduler(config)

    return Scheduler("kube-scheduler (all nodes)" if all_nodes else "kube-scheduler", command)


def wasched(binaries: Binaries, flags: Sequence[str] = (), wrapper: Sequence[str] = ()) -> Scheduler:
    """`wasched run` with further `flags`. A `wrapper` is a command, such as `env`, that replaces itself with it."""

    def command(plane: ControlPlane) -> list[str]:
        # With an election, each run would wait for the Lease of the run before it to expire.
        usual = [f"--kubeconfig={plane.kubeconfig}", "--listen=127.0.0.1:0", "--leader-elect=false"]
        return [*wrapper, binaries.wasched, "run", *usual, *flags]

    return Scheduler("wasched", command)


def add_alone_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--alone", action="store_true", help="skip kube-scheduler")


def compared(binaries: Binaries, alone: bool, all_nodes: bool = False) -> list[Scheduler]:
    """The schedulers to run back to back. wasched finds its built-in plugins compiled, as after any earlier start."""
    binaries.run_example()
    return [wasched(binaries)] if alone else [kube_scheduler(all_nodes), wasched(binaries)]
