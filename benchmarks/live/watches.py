"""Notes when the pods of a batch are bound, or are marked as unschedulable."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPException
from urllib.parse import urlencode

from benchmarks.live.batches import BATCH
from benchmarks.live.schedulers import Process
from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    Json,
)


class PodWatch:
    """Follows one batch of pods, from now until `condition` has held for each of them."""

    def __init__(self, plane: ControlPlane, pods: list[Json], condition: Callable[[Json], bool]) -> None:
        self.pods = pods
        # When the condition first held, by the pod's name.
        self.times: dict[str, float] = {}
        threading.Thread(target=self._follow, args=(plane, condition), daemon=True).start()

    def wait(self, process: Process, seconds: float) -> bool:
        """Whether the condition has held for every pod within the time."""
        deadline = time.monotonic() + seconds
        while len(self.times) < len(self.pods) and time.monotonic() < deadline:
            process.check()
            time.sleep(0.02)
        return len(self.times) == len(self.pods)

    def _follow(self, plane: ControlPlane, condition: Callable[[Json], bool]) -> None:
        batch = self.pods[0]["metadata"]["labels"][BATCH]
        query = urlencode({"labelSelector": f"{BATCH}={batch}", "resourceVersion": "0"})
        # A watch that is silent times out, and the server drops a slow one. A new watch starts with every pod again.
        with suppress(OSError, HTTPException), closing(plane.connect()) as api:
            while True:
                with suppress(TimeoutError):
                    for event in api.watch("/api/v1/pods", query):
                        if event["type"] != "ERROR" and condition(event["object"]):
                            self.times.setdefault(event["object"]["metadata"]["name"], time.monotonic())
                        if len(self.times) == len(self.pods):
                            return


class Arrivals:
    """Creates pods one at a time, and measures how long each waits for a node."""

    def __init__(self, plane: ControlPlane, pods: list[Json]) -> None:
        self.pods = pods
        self._created: dict[str, float] = {}
        self._bound = PodWatch(plane, pods, is_bound)

    def create(self, api: ApiClient, index: int) -> None:
        self._created[self.pods[index]["metadata"]["name"]] = time.monotonic()
        api.create(self.pods[index])

    def waits_ms(self, process: Process) -> list[float]:
        """The sorted waits of the pods that are bound within another minute."""
        self._bound.wait(process, seconds=60)
        bound = self._bound.times
        return sorted(1000 * (bound[name] - created) for name, created in self._created.items() if name in bound)

    def is_bound(self, pod: Json) -> bool:
        return pod["metadata"]["name"] in self._bound.times


def is_bound(pod: Json) -> bool:
    return bool(pod["spec"].get("nodeName"))


def is_unschedulable(pod: Json) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(condition["type"] == "PodScheduled" and condition["status"] == "False" for condition in conditions)
