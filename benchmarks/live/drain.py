"""Times one scheduler as it drains a backlog of pods onto empty nodes, on a control plane of its own.

The window runs from the first binding to the last. The API server shares the machine and caps the pods per second, so
CPU per pod is the figure that belongs to the scheduler.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from benchmarks import devices, workloads
from benchmarks.live.installation import control_plane_with_crds
from benchmarks.live.schedulers import Scheduler
from benchmarks.live.traffic import create_all, for_each
from benchmarks.manifests import SCHEDULER_NAME
from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane
from testcluster.manifests import Json, name_of


@dataclass(frozen=True)
class Backlog:
    name: str
    nodes: list[Json]
    pods: list[Json]
    # The device class, the claim template and the slices, if the pods claim devices.
    device_objects: list[Json]


@dataclass(frozen=True)
class Figures:
    first_binding_seconds: float
    pods_per_second: float
    cpu_ms_per_pod: float
    cpu_seconds_since_launch: float
    peak_mib: int


@dataclass(frozen=True)
class Outcome:
    figures: Figures
    # The Scheduled events that were written before the last binding was seen.
    events: int
    # How often each thing that must not happen did.
    faults: dict[str, int]


def plain_backlog(workload: str, node_count: int, pod_count: int, seed: int) -> Backlog:
    pods = workloads.pods(workload, pod_count, SCHEDULER_NAME, seed)
    return Backlog(workload, workloads.nodes(node_count, seed), pods, [])


def device_backlog(node_count: int, pod_count: int, seed: int) -> Backlog:
    nodes = devices.nodes(node_count, seed)
    return Backlog("devices", nodes, devices.pods(pod_count, SCHEDULER_NAME, seed), devices.objects(nodes))


def measure(scheduler: Scheduler, backlog: Backlog) -> Outcome:
    with control_plane_with_crds() as plane:
        create_all(plane, backlog.nodes + backlog.device_objects)
        for_each(plane, backlog.pods, _create_pod)
        figures = _drain(plane, scheduler, len(backlog.pods))
        events = plane.api.request("GET", "/api/v1/events?fieldSelector=reason%3DScheduled")["items"]
        bound = plane.api.request("GET", "/api/v1/pods")["items"]
        faults = {"nodes overfilled": _count_overfilled(backlog, bound)}
        if backlog.device_objects:
            faults |= devices.faults(plane.api, bound)
    return Outcome(figures, len(events), faults)


def _create_pod(api: ApiClient, pod: Json) -> None:
    stored = api.create(pod)
    if "resourceClaims" in stored["spec"]:
        devices.generate_claim(api, stored)


def _drain(plane: ControlPlane, scheduler: Scheduler, pod_count: int) -> Figures:
    """Runs the scheduler until every pod is bound. Half a minute without a binding is a failure."""
    bound: set[str] = set()
    launched = time.monotonic()
    with scheduler.running(plane) as process:
        for name in _bound_pods(plane):
            if not bound:
                start = time.monotonic()
                start_cpu = process.cpu_seconds()
            bound.add(name)
            if len(bound) == pod_count:
                break
        else:
            raise SystemExit(f"only {len(bound)} of {pod_count} pods were bound")
        end = time.monotonic()
        end_cpu = process.cpu_seconds()
        return Figures(
            first_binding_seconds=start - launched,
            pods_per_second=pod_count / (end - start),
            cpu_ms_per_pod=1000 * (end_cpu - start_cpu) / pod_count,
            cpu_seconds_since_launch=end_cpu,
            peak_mib=process.peak_mib(),
        )


def _bound_pods(plane: ControlPlane) -> Iterator[str]:
    """Names of pods as they are bound, with repeats: the server drops a slow watcher, and a new watch starts over."""
    with suppress(TimeoutError):
        while True:
            for event in plane.api.watch("/api/v1/pods", "fieldSelector=spec.nodeName!%3D&resourceVersion=0"):
                if event["type"] == "ADDED":
                    yield name_of(event["object"])


def _count_overfilled(backlog: Backlog, bound: list[Json]) -> int:
    """How many nodes hold more CPU requests than they offer."""
    # The API server respells quantities, so requests are read from the generated pods, which give them in millicores.
    requests = {name_of(pod): pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] for pod in backlog.pods}
    used: Counter[str] = Counter()
    for pod in bound:
        used[pod["spec"]["nodeName"]] += int(requests[name_of(pod)].removesuffix("m"))
    return sum(used[name_of(node)] > 1000 * int(node["status"]["allocatable"]["cpu"]) for node in backlog.nodes)
