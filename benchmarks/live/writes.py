"""Counts a scheduler's writes, from the API server's `apiserver_request_total` metric."""

from __future__ import annotations

import re
import time
from contextlib import closing
from dataclasses import dataclass

from benchmarks.live.schedulers import Process
from benchmarks.live.watches import PodWatch, is_unschedulable
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    Json,
)

WRITING_VERBS = ("POST", "PUT", "PATCH", "APPLY")
# kube-scheduler takes minutes to try preemption for thousands of pods on thousands of nodes.
FIRST_ROUND_SECONDS = 900
QUIET_SECONDS = 2
QUIET_ATTEMPTS = 30


@dataclass(frozen=True)
class Writes:
    """Requests by any client, whether or not they succeeded."""

    statuses: int
    events: int

    def __sub__(self, earlier: Writes) -> Writes:
        return Writes(self.statuses - earlier.statuses, self.events - earlier.events)


def count_writes(plane: ControlPlane) -> Writes:
    with closing(plane.connect()) as api:
        metrics = api.request_raw("GET", "/metrics").decode()
    statuses = 0
    events = 0
    for label_text, count in re.findall(r"^apiserver_request_total\{(.*)\} (\S+)$", metrics, re.MULTILINE):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', label_text))
        if labels["verb"] not in WRITING_VERBS:
            continue
        if labels["resource"] == "pods" and labels["subresource"] == "status":
            statuses += int(float(count))
        elif labels["resource"] == "events":
            events += int(float(count))
    return Writes(statuses, events)


def wait_for_first_round(plane: ControlPlane, process: Process, pods: list[Json]) -> float:
    """Waits until all `pods` are marked as unschedulable, and returns the seconds that this took.

    Events can lag behind statuses, so it then waits, for a minute at most, until the writes have stopped.
    """
    start = time.monotonic()
    marked = PodWatch(plane, pods, is_unschedulable)
    if not marked.wait(process, FIRST_ROUND_SECONDS):
        raise SystemExit(f"only {len(marked.times)} of {len(pods)} pods had a status after {FIRST_ROUND_SECONDS} s")
    seconds = time.monotonic() - start
    for _ in range(QUIET_ATTEMPTS):
        before = count_writes(plane)
        time.sleep(QUIET_SECONDS)
        if count_writes(plane) == before:
            break
    return seconds
