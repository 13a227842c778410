"""What recording costs in `steady`, how much of it fits, and whether it replays."""

from __future__ import annotations

import itertools
import json
import shutil
import subprocess
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import workloads
from api_client import ApiClient, Json
from benchmarks import steady, tenancy
from benchmarks.manifests import full_size_pods, plain_node, plain_pods, spread_over, with_cpu
from benchmarks.schedulers import Scheduler, wasched
from benchmarks.tables import Table
from benchmarks.traffic import create_all, repeat
from control_plane import ControlPlane, control_plane

DEFAULT_BYTES = 512 << 20
# A scheduler ends a segment at this size, or at five times that of its snapshot if that is more.
SEGMENT_BYTES = 16 << 20
PAIRS = 2
CONTESTED = "example.com/contested"


def run(binary: str, node_count: int, resident_count: int, stuck_count: int, load: steady.Load) -> None:
    nodes = workloads.nodes(node_count, steady.SEED)
    residents = spread_over(nodes, full_size_pods("old", resident_count, steady.SEED))
    with control_plane() as plane:
        create_all(plane, nodes + residents + with_cpu(full_size_pods("stuck", stuck_count, steady.SEED), "100"))
        cluster = steady.Cluster(plane, nodes, residents)
        _measure_cost(cluster, binary, load)
        print()
        _replay_a_busy_run(cluster, binary, load)
        print()
        _explain_in_a_full_recording(cluster, binary, load)


def _recording(binary: str, directory: Path) -> Scheduler:
    return Scheduler("recording", lambda plane: [*wasched(binary).command(plane), f"--record={directory}"])


def _size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.glob("*.segment"))


def _measure_cost(cluster: steady.Cluster, binary: str, load: steady.Load) -> None:
    table = Table(f"recording: {len(cluster.nodes)} nodes, {load.arrivals:g} pods/s, {load.seconds} s")
    # The first run writes the stuck pods' conditions, which the others find written.
    steady.measure(cluster, wasched(binary), replace(load, seconds=5), "warm-up")
    for turn in range(2 * PAIRS):
        directory = cluster.plane.directory / f"cost-{turn}"
        # Off, on, on, off: a machine that drifts favours neither.
        scheduler = _recording(binary, directory) if turn % 4 in (1, 2) else wasched(binary)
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
    """Each version prefers another zone. A tenant's also reads totals, which other pods move during its calls."""
    zone = f"(node.metadata.labels[?'{workloads.ZONE}'].orValue('') == 'zone-{'abc'[version % 3]}' ? 50 : 0)"
    is_tenants = kind == "SchedulingPolicy"
    score = f"{zone} + node.requested('cpu') % 50" if is_tenants else zone
    return {
        "apiVersion": "wasched.io/v1alpha1",
        "kind": kind,
        "metadata": {"name": "rule", **({"namespace": "tenant"} if is_tenants else {})},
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


def _replay_a_busy_run(cluster: steady.Cluster, binary: str, load: steady.Load) -> None:
    plane = cluster.plane
    tenancy.install_crds(plane)
    contested = plain_node("contested", "4")
    contested["spec"] = {"taints": [{"key": CONTESTED, "effect": "NoSchedule"}]}
    contested["metadata"]["labels"][CONTESTED] = "yes"
    classes = [
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": f"rank-{rank}"},
            "value": rank,
        }
        for rank in range(load.seconds)
    ]
    rules = [_rule("ClusterSchedulingPolicy", 0), _rule("SchedulingPolicy", 0)]
    for manifest in [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "tenant"}},
        contested,
        *classes,
        *rules,
    ]:
        plane.api.create(manifest)

    directory = plane.directory / "busy"
    with ThreadPoolExecutor(1) as pool:
        jobs: list[Future[None]] = []

        def start() -> None:
            jobs.append(pool.submit(_disturb, plane, load.seconds))

        steady.measure(cluster, _recording(binary, directory), load, "busy", before_load=start)
        jobs[0].result()
    with closing(plane.connect()) as api:
        events = api.request("GET", "/api/v1/events?fieldSelector=reason%3DPreempted")["items"]
        generations = sum(api.get(rule)["metadata"]["generation"] for rule in rules)
        for rule in rules:
            api.delete(rule)
    result, seconds = _ask(binary, "compare", f"--recording={directory}")
    table = Table("recording: a run with policy swaps, a tenant and preemptions, held against its own outcomes")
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


def _explain_in_a_full_recording(cluster: steady.Cluster, binary: str, load: steady.Load) -> None:
    """Six hours are not waited for. A run at five times the pace fills one segment, and copies of it fill the rest."""
    directory = cluster.plane.directory / "full"
    pace = 5
    fast = steady.Load(10, pace * load.arrivals, pace * load.reports, pace * load.scalings)
    scheduler = _recording(binary, directory)
    second = directory / "00000002.segment"
    with scheduler.running(cluster.plane) as process:
        for turn in itertools.count():
            steady.add_load(cluster, process, fast, f"full{turn}")
            if second.exists():
                break
            pod = cluster.residents[-1]["metadata"]["name"]
    first = directory / "00000001.segment"
    second.unlink()
    count = DEFAULT_BYTES // first.stat().st_size
    for number in range(2, count + 1):
        shutil.copyfile(first, directory / f"{number:08}.segment")

    # It is near the end of the last segment, and so has most to be read before it.
    answer, seconds = _ask(binary, "explain", pod, f"--recording={directory}")
    table = Table("recording: explain, for a pod at the end of a full recording")
    table.add(
        {
            "MiB": _size(directory) >> 20,
            "Segments": count,
            "Reproduced": answer["reproduced"],
            "explain, s": f"{seconds:.1f}",
        }
    )


def _ask(binary: str, *words: str) -> tuple[Json, float]:
    started = time.monotonic()
    output = subprocess.run([binary, *words, "-o", "json"], check=True, capture_output=True).stdout
    return json.loads(output), time.monotonic() - started
