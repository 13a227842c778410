"""Measures the memory of many tenants' workers, and how soon a worker that has ended is back. It needs Linux.

Every namespace has a component of its own, which reads the pod's name so that no answer is reused. Those in Python are
put there with `wasched plugin push`. The scheduler may open 1,024 files. Memory is the sum of the proportional set
sizes of the scheduler and its children and of their files in memory, sampled five times a second.
"""

from __future__ import annotations

import argparse
import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks import options
from benchmarks.binaries import Binaries, install_toolchains
from benchmarks.live import components
from benchmarks.live.installation import control_plane_with_crds
from benchmarks.live.tenancy import policy, populate, uncached_wasched, wait_until_ready, waits
from benchmarks.tables import Table
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    Json,
)

# This is longer than a namespace needs to earn back the time of one call and one start.
PAUSE_SECONDS = 1.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--nodes", 1000)
    options.add_count(parser, "--tenants", 1000)
    options.add_count(parser, "--active", 50, "of the tenants")
    options.add_count(parser, "--python", 10, "of the active tenants")
    options.add_rate(parser, "--rate", 20, "pods a second, of the active tenants together")
    options.add_rate(parser, "--seconds", 40, "to measure for")
    options.add_count(parser, "--restarts", 10, "of a worker in each language")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    if not args.python < args.active <= args.tenants:
        raise SystemExit("it takes an active tenant in Python, and one in Rust")

    install_toolchains()
    binary = binaries.wasched
    tenants = [f"tenant-{index:04}" for index in range(args.tenants)]
    with control_plane_with_crds() as plane:
        populate(plane, args.nodes, tenants, components.honest(binary, "rust"))
        python = components.honest(binary, "python")
        for tenant in tenants[: args.python]:
            push(plane, binary, tenant, components.edition(python, tenant))
        table = Table(f"{args.tenants} tenants, {args.active} active, {args.python} in Python, {args.nodes} nodes")
        with uncached_wasched(plane, binaries, "prlimit", "--nofile=1024:1024").running(plane) as process:
            pid = process.child.pid
            with sampled(pid, table, "loading"):
                # Large components load after the small ones, which together take longer than one wait may.
                for tenant in tenants[args.python :] + tenants[: args.python]:
                    wait_until_ready(plane.api, policy(tenant))
            with sampled(pid, table, "running"):
                waits(plane, "running", tenants[: args.active], args.rate, round(args.rate * args.seconds))
            table = Table(f"A pod's wait, as the median and the worst of {args.restarts}")
            for language, tenant in (("Rust", tenants[args.python]), ("Python", tenants[0])):
                table.add(time_restarts(plane, pid, language, tenant, args.restarts))


def push(plane: ControlPlane, binary: str, tenant: str, wasm: bytes) -> None:
    path = plane.directory / "policy.wasm"
    path.write_bytes(wasm)
    plane.api.request("DELETE", f"/api/v1/namespaces/{tenant}/configmaps/rule")
    target = ["configmap://rule/policy.wasm", f"--namespace={tenant}", f"--kubeconfig={plane.kubeconfig}"]
    environment = {**os.environ, "WASCHED_CACHE_DIR": str(plane.directory / "pushers-cache")}
    subprocess.run([binary, "plugin", "push", *target, path], check=True, capture_output=True, env=environment)


def children(process: int) -> list[int]:
    found: list[int] = []
    for thread in Path(f"/proc/{process}/task").iterdir():
        with suppress(OSError):
            found += map(int, (thread / "children").read_text().split())
    return found


def is_worker(process: int) -> bool:
    with suppress(OSError):
        return b"__worker" in Path(f"/proc/{process}/cmdline").read_bytes()
    return False


def memory(processes: list[int]) -> int:
    """The bytes that the processes use. A file in memory counts whole and once, whether or not its pages are mapped."""
    total = 0
    files: dict[int, int] = {}
    for process in processes:
        with suppress(OSError):
            lines = (line.split() for line in Path(f"/proc/{process}/smaps_rollup").read_text().splitlines())
            total += sum(1024 * int(words[1]) for words in lines if words[0] in ("Pss_Anon:", "Pss_File:"))
            for file in Path(f"/proc/{process}/fd").iterdir():
                if str(file.readlink()).startswith("/memfd:"):
                    files[file.stat().st_ino] = 512 * file.stat().st_blocks
    return total + sum(files.values())


@contextmanager
def sampled(process: int, table: Table, name: str) -> Iterator[None]:
    """Adds a row to `table` with the peaks during the block."""
    samples: list[tuple[int, int, int]] = []
    stop = threading.Event()

    def sample() -> None:
        while not samples or not stop.wait(0.2):
            own = children(process)
            files = len(list(Path(f"/proc/{process}/fd").iterdir()))
            samples.append((memory([process, *own]) >> 20, sum(map(is_worker, own)), files))

    sampler = threading.Thread(target=sample, daemon=True)
    start = time.monotonic()
    sampler.start()
    try:
        yield
    finally:
        stop.set()
        sampler.join()
    mebibytes, workers, open_files = map(max, zip(*samples, strict=True))
    peaks = {"Peak memory, MiB": mebibytes, "Most workers": workers, "Most open files": open_files}
    table.add({"While": name, **peaks, "Seconds": round(time.monotonic() - start)})


def time_restarts(plane: ControlPlane, process: int, language: str, tenant: str, restarts: int) -> Json:
    """Kills the scheduler's workers before every other pod of `tenant`, and returns a row of waits."""
    warm = []
    cold = []
    for number in range(restarts):
        for worker in filter(is_worker, children(process)):
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        time.sleep(PAUSE_SECONDS)
        cold += waits(plane, f"cold-{language.lower()}-{number}", [tenant], 1, 1)
        time.sleep(PAUSE_SECONDS / 2)
        warm += waits(plane, f"warm-{language.lower()}-{number}", [tenant], 1, 1)
    return {
        "Policy": language,
        "Median wait, ms": f"{1000 * statistics.median(warm):.1f}",
        "After its worker has ended": f"{1000 * statistics.median(cold):.1f}",
        "Worst": f"{1000 * max(cold):.1f}",
    }
