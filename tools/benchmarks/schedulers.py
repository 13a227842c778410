"""Runs a scheduler against a control plane, and reads what its process uses."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from control_plane import ControlPlane, find_binary, running

# Both schedulers answer to this name, so the same pods serve for both.
SCHEDULER_NAME = "wasched"


@dataclass(frozen=True)
class Process:
    """A running scheduler."""

    child: Popen[bytes]
    log: Path

    def check(self) -> None:
        """Ends the benchmark if the scheduler has exited."""
        if self.child.poll() is not None:
            log = self.log.read_text(errors="replace")
            raise SystemExit(f"{log[-2000:]}\nthe scheduler exited with status {self.child.returncode}")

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
        log = plane.directory / "scheduler.log"
        with running(self.command(plane), log) as child:
            yield Process(child, log)


def kube_scheduler() -> Scheduler:
    def command(plane: ControlPlane) -> list[str]:
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig()), "qps": 10000, "burst": 10000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": SCHEDULER_NAME}],
        }
        path = plane.directory / "scheduler.json"
        path.write_text(json.dumps(config))
        return [find_binary("kube-scheduler"), f"--config={path}", "--secure-port=0"]

    return Scheduler("kube-scheduler", command)


def wasched(binary: str) -> Scheduler:
    def command(plane: ControlPlane) -> list[str]:
        # With an election, each run would wait for the Lease of the run before it to expire.
        return [binary, "run", f"--kubeconfig={plane.kubeconfig()}", "--listen=127.0.0.1:0", "--leader-elect=false"]

    return Scheduler("wasched", command)
