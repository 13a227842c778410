"""What recording costs in `steady`, how much of it fits, and whether it replays."""

from __future__ import annotations

import argparse
import itertools
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.live import steady, tenancy
from benchmarks.live.batches import plain_pods
from benchmarks.live.installation import control_plane_with_crds
from benchmarks.live.schedulers import Scheduler, wasched
from benchmarks.live.traffic import create_all, repeat
from benchmarks.manifests import (
    namespace_named,
    plain_node,
    priority_class,
)
from benchmarks.tables import Table
from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    ZONE,
    Json,
)

# The default of --record-size.
DEFAULT_BYTES = 512 << 20
# By default a scheduler ends a segment at this size, or at five times that of its snapshot if that is more.
SEGMENT_BYTES = 16 << 20
PAIRS = 2
CONTESTED = "example.com/contested"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steady.add_load_options(parser)
    options.add_count(parser, "--pods", 300, "that fit nowhere")
    options.add_count(parser, "--full-mib", DEFAULT_BYTES >> 20, "the size of the full recording that `explain` reads")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    load = steady.load_from(args)
    binaries.run_example()
    with control_plane_with_crds() as plane:
        cluster = steady.populated(plane, args)
        create_all(plane, steady.stuck_pods("stuck", args.pods))
        _measure_cost(cluster, binaries, load)
        _replay_a_busy_run(cluster, binaries, load)
        _explain_in_a_full_recording(cluster, binaries, load, args.full_mib)


def _recording(binaries: Binaries, directory: Path, *flags: str) -> Scheduler:
    return replace(wasched(binaries, [f"--record={directory}", *flags]), name="recording")


def _size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.glob("*.segment"))


def _measure_cost(cluster: steady.Cluster, binaries: Binaries, load: steady.Load) -> None:
    table = Table(f"With and without --record: {len(cluster.nodes)} nodes, {load.arrivals:g} pods/s, {load.seconds} s")
    # The first run writes the stuck pods' conditions, which the others find written.
    steady.measure(cluster, wasched(binaries), replace(load, seconds=min(load.seconds, 5)), "warm-up")
    for turn in range(2 * PAIRS):
        directory = cluster.plane.directory / f"cost-{turn}"
        # The order is off, on, on, off, so that a drift in the machine's speed favours neither.
        scheduler = _recording(binaries, directory) if turn % 4 in (1, 2) else wasched(binaries)
        sizes: list[int] = []

        def note_size(directory: Path = directory, sizes: list[int] = sizes) -> None:
            sizes.append(_size(directory))

        figures = steady.measure(cluster, scheduler, load, f"cost{turn}", before_load=note_size)
        table.add({"Scheduler": scheduler.name, **figures, **_capacity(sizes[0], _size(directory), load)})


def _capacity(snapshot_bytes: int, final_bytes: int, load: steady.Load) -> dict[str, object]:
    if not snapshot_bytes:
        return {"Snapshot, MiB": "", "KiB/s": "", "Hours in 512 MiB": ""}
    rate = (final_bytes - snapshot_bytes) / load.seconds
    segment_bytes = max(SEGMENT_BYTES, 5 * snapshot_bytes)
    # The oldest segment goes as a whole.
    hours = (DEFAULT_BYTES - segment_bytes) * (1 - snapshot_bytes / segment_bytes) / rate / 3600
    return {
        "Snapshot, MiB": f"{snapshot_bytes / 2**20:.1f}",
        "KiB/s": f"{rate / 1024:.1f}",
        "Hours in 512 MiB": f"{hours:.1f}",
    }


def _rule(kind: str, version: int) -> Json:
    """Each version prefers another zone. A tenant's version also reads totals, which change during its calls."""
    zone = f"(node.metadata.labels[?'{ZONE}'].orValue('') == 'zone-{'abc'[version % 3]}' ? 50 : 0)"
    is_tenant_policy = kind == "SchedulingPolicy"
    score = f"{zone} + node.requested('cpu') % 50" if is_tenant_policy else zone
    return {
        "apiVersion": "wasched.io/v1alpha1",
        "kind": kind,
        "metadata": {"name": "rule", **({"namespace": "tenant"} if is_tenant_policy else {})},
        "spec": {"source": "builtin://cel", "args": {"score": score}},
    }


def _disturb(plane: ControlPlane, seconds: int) -> None:
    """Each second: a version of a policy, five pods of a tenant's, and a pod that preempts the one before it."""

    def swap(api: ApiClient, index: int) -> None:
        rule = _rule(("ClusterSchedulingPolicy", "SchedulingPolicy")[index % 2], index)
        api.request("PATCH", api.path_of(rule), {"spec": rule["spec"]})

    def add_tenants_pod(api: ApiClient, index: int) -> None:
        api.create(tenancy.pod("tenant", f"own-{index}", {}))

    def preempt(api: ApiClient, index: int) -> None:
        pod = plain_pods(f"rival{index}", 1, "3", f"rank-{index}")[0]
        pod["spec"] |= {"nodeSelector": {CONTESTED: "yes"}, "terminationGracePeriodSeconds": 0}
        pod["spec"]["tolerations"] = [{"key": CONTESTED, "operator": "Exists"}]
        api.create(pod)

    repeat(plane, {swap: 1, add_tenants_pod: 5, preempt: 1}, seconds)


def _replay_a_busy_run(cluster: steady.Cluster, binaries: Binaries, load: steady.Load) -> None:
    plane = cluster.plane
    contested = plain_node("contested", "4")
    contested["spec"] = {"taints": [{"key": CONTESTED, "effect": "NoSchedule"}]}
    contested["metadata"]["labels"][CONTESTED] = "yes"
    classes = [priority_class(f"rank-{rank}", rank) for rank in range(load.seconds)]
    rules = [_rule("ClusterSchedulingPolicy", 0), _rule("SchedulingPolicy", 0)]
    for item in [namespace_named("tenant"), contested, *classes, *rules]:
        plane.api.create(item)

    directory = plane.directory / "busy"
    with ThreadPoolExecutor(1) as pool:
        jobs: list[Future[None]] = []

        def start() -> None:
            jobs.append(pool.submit(_disturb, plane, load.seconds))

        steady.measure(cluster, _recording(binaries, directory), load, "busy", before_load=start)
        jobs[0].result()
    with closing(plane.connect()) as api:
        events = api.request("GET", "/api/v1/events?fieldSelector=reason%3DPreempted")["items"]
        generations = sum(api.get(rule)["metadata"]["generation"] for rule in rules)
        for rule in rules:
            api.delete(rule)
    result, seconds = _timed(binaries, "compare", f"--recording={directory}")
    table = Table("A run with policy swaps, a tenant and preemptions, held against its own outcomes")
    differing = len(result["moved"]) + len(result["changed"]) + sum(result["skipped"].values())
    table.add(
        {
            "Versions": generations,
            "Evictions": len(events),
            "Decisions": result["decisions"],
            "Not reproduced": differing,
            "Gaps": len(result["gaps"]),
            "compare, s": f"{seconds:.1f}",
        }
    )


def _explain_in_a_full_recording(
    cluster: steady.Cluster, binaries: Binaries, load: steady.Load, mebibytes: int
) -> None:
    """Filling a recording takes hours, so a run at five times the pace fills one segment, and copies fill the rest."""
    directory = cluster.plane.directory / "full"
    pace = 5
    fast = steady.Load(min(load.seconds, 10), pace * load.arrivals, pace * load.reports, pace * load.scalings)
    scheduler = _recording(binaries, directory, f"--record-size={mebibytes}Mi")
    pod = ""
    second = directory / "00000002.segment"
    with scheduler.running(cluster.plane) as process:
        for turn in itertools.count():
            steady.add_load(cluster, process, fast, f"full{turn}")
            if second.exists():
                break
            pod = cluster.residents[-1]["metadata"]["name"]
    if not pod:
        raise SystemExit("the first segment filled too soon: raise --full-mib")
    first = directory / "00000001.segment"
    second.unlink()
    count = (mebibytes << 20) // first.stat().st_size
    for number in range(2, count + 1):
        shutil.copyfile(first, directory / f"{number:08}.segment")

    # The pod is near the end of the last segment, so `explain` has most to read before it.
    answer, seconds = _timed(binaries, "explain", pod, f"--recording={directory}")
    table = Table("`explain`, for a pod at the end of a full recording")
    table.add(
        {
            "MiB": _size(directory) >> 20,
            "Segments": count,
            "Reproduced": answer["reproduced"],
            "explain, s": f"{seconds:.1f}",
        }
    )


def _timed(binaries: Binaries, *words: str) -> tuple[Json, float]:
    started = time.monotonic()
    answer = binaries.ask(*words)
    return answer, time.monotonic() - started
