"""Measures the schedulers in a cluster that is in use.

`backlog` drains small pods onto an empty, still fleet, which flatters any cache. Here the cluster holds residents of a
real size and pods that fit nowhere. While new pods arrive at a steady rate, old ones finish, kubelets report on pods
and nodes, and an autoscaler adds and removes nodes. A pod's wait runs from the request that creates it until a watch
shows it bound.
"""

from __future__ import annotations

import argparse
import itertools
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import options, workloads
from benchmarks.binaries import Binaries
from benchmarks.live.batches import full_size_pods, plain_pods, spread_over, with_cpu
from benchmarks.live.installation import control_plane_with_crds
from benchmarks.live.schedulers import Process, Scheduler, add_alone_option, compared
from benchmarks.live.traffic import Step, call_count, create_all, delete_all, repeat
from benchmarks.live.watches import Arrivals, PodWatch, is_bound
from benchmarks.tables import Table, percentile
from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    HOSTNAME,
    Json,
)

SEED = 1
# The first pod to bind is queued behind all the stuck pods, on which kube-scheduler can spend minutes.
START_SECONDS = 900
WARM_UP_SECONDS = 5


@dataclass(frozen=True)
class Load:
    """How long a run lasts, and how often each thing happens in a second."""

    seconds: int
    arrivals: float
    reports: float
    scalings: float

    @property
    def arrival_count(self) -> int:
        return call_count(self.arrivals, self.seconds)


@dataclass
class Cluster:
    plane: ControlPlane
    nodes: list[Json]
    # The oldest resident comes first.
    residents: list[Json]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_load_options(parser)
    parser.add_argument(
        "--stuck",
        type=lambda text: [int(count) for count in text.split(",")],
        default="0,300,10000",
        metavar="N,...",
        help="pods that fit nowhere, with one run for each count (default: %(default)s)",
    )
    add_alone_option(parser)


def add_load_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that `load_from` and `populated` read."""
    options.add_count(parser, "--nodes", 5000)
    options.add_count(parser, "--residents", 20000)
    options.add_count(parser, "--seconds", 40, "to measure for")
    options.add_rate(parser, "--arrivals", 20, "pods created, and pods deleted, a second")
    options.add_rate(parser, "--reports", 40, "pod status updates a second; nodes get a quarter")
    options.add_rate(parser, "--scalings", 1, "nodes added or removed a second")


def load_from(args: argparse.Namespace) -> Load:
    load = Load(args.seconds, args.arrivals, args.reports, args.scalings)
    if not 0 < load.arrival_count < args.residents:
        raise SystemExit(f"{load.arrival_count} pods would arrive: it must be at least 1, and fewer than --residents")
    return load


def populated(plane: ControlPlane, args: argparse.Namespace) -> Cluster:
    """Creates the nodes and their residents."""
    nodes = workloads.nodes(args.nodes, SEED)
    residents = spread_over(nodes, full_size_pods("old", args.residents, SEED))
    create_all(plane, nodes + residents)
    return Cluster(plane, nodes, residents)


def stuck_pods(batch: str, count: int) -> list[Json]:
    """Pods that are too large for any node."""
    return with_cpu(full_size_pods(batch, count, SEED), "100")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    load = load_from(args)
    schedulers = compared(binaries, args.alone)
    table = Table(f"{args.nodes} nodes, {args.residents} residents, {load.arrivals:g} pods/s, {load.seconds} s")
    with control_plane_with_crds() as plane:
        cluster = populated(plane, args)
        stuck: list[Json] = []
        for turn, (stuck_count, scheduler) in enumerate(itertools.product(args.stuck, schedulers)):
            # Each run gets new stuck pods, so that no scheduler finds their statuses already written.
            delete_all(plane, stuck)
            stuck = stuck_pods(f"stuck{turn}", stuck_count)
            create_all(plane, stuck)
            figures = measure(cluster, scheduler, load, f"new{turn}")
            table.add({"Stuck pods": stuck_count, "Scheduler": scheduler.name, **figures})


def measure(
    cluster: Cluster, scheduler: Scheduler, load: Load, batch: str, before_load: Callable[[], None] = lambda: None
) -> dict[str, object]:
    """Starts a scheduler, puts it under load and returns its figures. The new pods' names start with `batch`."""
    plane = cluster.plane
    probe = plain_pods(f"{batch}-probe", 1, "100m")
    create_all(plane, probe)
    probe_bound = PodWatch(plane, probe, is_bound)
    launched = time.monotonic()
    with scheduler.running(plane) as process:
        has_started = probe_bound.wait(process, START_SECONDS)
        figures: dict[str, object] = {
            "First binding, s": f"{time.monotonic() - launched:.1f}" if has_started else f"over {START_SECONDS}",
            "CPU until then, s": f"{process.cpu_seconds():.2f}",
        }
        time.sleep(WARM_UP_SECONDS)
        before_load()
        figures |= add_load(cluster, process, load, batch)
    delete_all(plane, probe)
    return figures


def add_load(cluster: Cluster, process: Process, load: Load, batch: str) -> dict[str, object]:
    """Puts a running scheduler under load. The pods that it binds become residents."""
    arrivals = Arrivals(cluster.plane, full_size_pods(batch, load.arrival_count, SEED + 1))
    figures = _measure_load(cluster, process, load, arrivals, batch)
    cluster.residents += filter(arrivals.is_bound, arrivals.pods)
    delete_all(cluster.plane, list(itertools.filterfalse(arrivals.is_bound, arrivals.pods)))
    return figures


def _measure_load(cluster: Cluster, process: Process, load: Load, arrivals: Arrivals, batch: str) -> dict[str, object]:
    rng = random.Random(SEED)
    # At least one resident stays, for kubelets to report on.
    leaving = cluster.residents[:-1][: load.arrival_count]
    cluster.residents = cluster.residents[len(leaving) :]

    def replace_pod(api: ApiClient, index: int) -> None:
        arrivals.create(api, index)
        if index < len(leaving):
            api.delete(leaving[index])

    def report_pod(api: ApiClient, index: int) -> None:
        ready = {"type": "Ready", "status": "True", "message": f"{batch} {index}"}
        api.patch_status(rng.choice(cluster.residents), {"phase": "Running", "conditions": [ready]})

    def report_node(api: ApiClient, _index: int) -> None:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now}
        api.patch_status(rng.choice(cluster.nodes), {"conditions": [ready]})

    def scale(api: ApiClient, index: int) -> None:
        node = _unready_node(f"node-{index // 2:05}-{batch}")
        if index % 2 == 0:
            api.create(node)
        else:
            api.delete(node)

    before = process.cpu_seconds()
    rates: dict[Step, float] = {
        replace_pod: load.arrivals,
        report_pod: load.reports,
        report_node: load.reports / 4,
        scale: load.scalings,
    }
    repeat(cluster.plane, rates, load.seconds)
    waits = arrivals.waits_ms(process)
    return {
        "CPU under load, s": f"{process.cpu_seconds() - before:.2f}",
        "Bound": f"{len(waits)} of {len(arrivals.pods)}",
        "Median wait, ms": percentile(waits, 50),
        "p99 wait, ms": percentile(waits, 99),
        "Peak MiB": process.peak_mib(),
    }


def _unready_node(name: str) -> Json:
    """A node that is not ready takes no pod, so removing it strands none."""
    node = workloads.nodes(1, SEED)[0]
    node["metadata"]["name"] = name
    node["metadata"]["labels"][HOSTNAME] = name
    node["spec"]["taints"] = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    return node
