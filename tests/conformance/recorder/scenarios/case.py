"""A case under construction: a plain cluster and a plain pending pod, for scenarios to build on."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from testcluster.manifests import (
    HOSTNAME,
    INSTANCE_TYPE,
    ZONE,
    Json,
    append,
    container,
    labels_of,
    manifest,
    name_of,
    scheduler_config,
)

T = TypeVar("T")

# Instance type: cores, GiB of memory.
SHAPES = {"small": (2, 4), "medium": (4, 16), "compute": (8, 16), "memory": (8, 64), "large": (16, 64)}
EPOCH = datetime(2025, 1, 1)


class Case:
    """When `tight` is set, scenarios try to leave no node for the pending pod."""

    def __init__(self, rng: random.Random, node_count: int, tight: bool, turn: int) -> None:
        self.rng = rng
        self.tight = tight
        self._turn = turn
        self.objects: list[Json] = []
        self.profile: Json = {}
        self.other_profiles: list[Json] = []
        self.zones = [f"zone-{letter}" for letter in "abcd"[: self.pick(2, 3, 3, 4)]]
        self._serials: Counter[str] = Counter()
        self._start_minutes = rng.sample(range(100_000), 1000)
        shapes = self.some(list(SHAPES), 1, 3)
        self.nodes = [self.add(self._node(index, rng.choice(shapes))) for index in range(node_count)]
        self.pod = self._pod("pending", "default", {"app": "web"}, self.modest_requests())

    def pick(self, *options: T) -> T:
        return self.rng.choice(options)

    def rotate(self, *options: T) -> T:
        """Like `pick`, but successive cases of a scenario take the options in turn, so that few cases cover all."""
        return options[self._turn % len(options)]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def some(self, items: Sequence[T], least: int, most: int) -> list[T]:
        return self.rng.sample(items, min(len(items), self.rng.randint(least, most)))

    def some_nodes(self, share: float) -> list[Json]:
        return self.rng.sample(self.nodes, max(1, round(share * len(self.nodes))))

    def nodes_in(self, zone: str) -> list[Json]:
        return [node for node in self.nodes if labels_of(node).get(ZONE) == zone]

    def all_of(self, kind: str) -> list[Json]:
        return [item for item in self.objects if item["kind"] == kind]

    def fresh_name(self, prefix: str) -> str:
        self._serials[prefix] += 1
        return f"{prefix}-{self._serials[prefix]}"

    def add(self, item: Json) -> Json:
        """Adds `item`, or returns the object that already has its identity."""
        for other in self.all_of(item["kind"]):
            if all(other["metadata"].get(key) == item["metadata"].get(key) for key in ("name", "namespace")):
                return other
        self.objects.append(item)
        return item

    def place(self, node: Json, app: str, requests: Json | None = None, namespace: str = "default") -> Json:
        """Adds a pod running on `node`. No two start at once, as preemption would break that tie at random."""
        requests = {"cpu": "50m", "memory": "64Mi"} if requests is None else requests
        pod = self._pod(self.fresh_name(app), namespace, {"app": app}, requests)
        pod["spec"]["nodeName"] = name_of(node)
        started = EPOCH + timedelta(minutes=self._start_minutes.pop())
        pod["status"] = {"phase": "Running", "startTime": f"{started.isoformat()}Z"}
        return self.add(pod)

    def nominate(self, node: Json, app: str, requests: Json | None = None) -> Json:
        """Adds a pod that waits for the room that an earlier preemption made on `node`."""
        pod = self.place(node, app, requests)
        pod["status"] = {"nominatedNodeName": pod["spec"].pop("nodeName")}
        return pod

    def add_load(self, share: float = 0.5) -> None:
        for node in self.some_nodes(share):
            self.place(node, "batch", self.modest_requests())

    def block(self, node: Json) -> None:
        """Keeps the pending pod off `node` by a cordon, a taint or a full CPU."""
        way = self.pick("cordon", "taint", "fill")
        if way == "cordon":
            node["spec"]["unschedulable"] = True
        elif way == "taint":
            append(node["spec"], "taints", {"key": self.fresh_name("maintenance"), "effect": "NoSchedule"})
        else:
            self.place(node, "hog", {"cpu": node["status"]["allocatable"]["cpu"]})

    def modest_requests(self) -> Json:
        return {"cpu": self.pick("100m", "250m", "500m", "750m"), "memory": self.pick("128Mi", "300Mi", "512Mi", "1Gi")}

    def configure(self, plugin: str, **args: Any) -> None:
        for entry in self.profile.get("pluginConfig", []):
            if entry["name"] == plugin:
                entry["args"].update(args)
                return
        append(self.profile, "pluginConfig", {"name": plugin, "args": args})

    def config(self) -> Json | None:
        if not self.profile and not self.other_profiles:
            return None
        profiles = [{"schedulerName": "default-scheduler", **self.profile}, *self.other_profiles]
        return scheduler_config(profiles=profiles)

    def _node(self, index: int, shape: str) -> Json:
        cores, gibibytes = SHAPES[shape]
        status = {
            "capacity": {"cpu": str(cores), "memory": f"{gibibytes}Gi", "pods": "110"},
            "allocatable": {
                "cpu": f"{cores * 1000 - self.pick(0, 70, 100)}m",
                "memory": f"{gibibytes * 1024**2 - self.pick(0, 524_288, 715_432)}Ki",
                "pods": "110",
            },
        }
        node = manifest("v1", "Node", f"node-{index:02}", spec={}, status=status)
        zone = self.zones[index] if index < len(self.zones) else self.rng.choice(self.zones)
        labels_of(node).update({HOSTNAME: name_of(node), ZONE: zone, INSTANCE_TYPE: shape})
        return node

    @staticmethod
    def _pod(name: str, namespace: str, labels: dict[str, str], requests: Json) -> Json:
        pod = manifest("v1", "Pod", name, namespace, spec={"containers": [container(requests)]})
        labels_of(pod).update(labels)
        return pod


Scenario = Callable[[Case], None]
