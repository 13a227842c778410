"""How many of a mix of small and large device requests are placed by first fit, and how many by tight packing.

In every mix the pods arrive in seeded order, and ask for a tenth more than the fleet has.
"""

from __future__ import annotations

import json
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from api_client import Json
from casegen.device_objects import GPU, MEMORY, new_request, refer
from casegen.manifests import name_of

from . import devices
from .groups import pod
from .manifests import plain_node
from .tables import Table

NODES = 50
SEEDS = range(1, 6)
DEMAND = 1.1
GPUS = 4
# In GiB: the models of whole GPUs, and the parts in which the largest is shared or partitioned.
MODELS = (16, 24, 40, 80)
PARTS = (10, 20, 40, 80)
PART_WEIGHTS = (4, 3, 2, 1)
SLOT = PARTS[0]
WHOLE = PARTS[-1]


@dataclass(frozen=True)
class Ask:
    """What one pod asks for: `count` times `gibibytes` of GPU memory."""

    gibibytes: int
    count: int
    request: Json


# A mix gives the contents of each node's slices, and what each pod asks for.
Mix = tuple[list[list[Json]], list[Ask]]


def run(binary: Path, node_count: int) -> None:
    table = Table(
        f"{node_count} nodes of {GPUS} GPUs, summed over {len(SEEDS)} seeds. A large pod asks for {WHOLE} GiB."
    )
    for name, make in MIXES.items():
        mixes = [make(node_count, random.Random(seed)) for seed in SEEDS]
        asked = [asks for _, asks in mixes]
        first = [_placed(binary, mix, "FirstFit") for mix in mixes]
        tight = [_placed(binary, mix, "Tight") for mix in mixes]
        row: dict[str, object] = {"Mix": name}
        for heading, runs in {"Asked": asked, "First fit": first, "Tight": tight}.items():
            asks = [ask for one in runs for ask in one]
            row[f"{heading}, pods"] = len(asks)
            row[f"{heading}, large"] = sum(ask.gibibytes == WHOLE for ask in asks)
            row[f"{heading}, GiB"] = sum(ask.gibibytes * ask.count for ask in asks)
        gains = [len(own) - len(other) for own, other in zip(tight, first, strict=True)]
        table.add(row | {"Pods gained, by seed": " ".join(f"{gain:+}" for gain in gains)})
    print()


def _placed(binary: Path, mix: Mix, packing: str) -> list[Ask]:
    profile = {"pluginConfig": [{"name": "DynamicResources", "args": {"packing": packing}}]}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [profile],
    }
    snapshot = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(_snapshot(mix))})
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print(json.dumps(config), file=file, flush=True)
        command = [str(binary), "schedule", "-f", "-", "-o", "json", "--kubernetes-version=1.37", "--config", file.name]
        results = json.loads(subprocess.check_output(command, input=snapshot, text=True))["results"]
    if failures := [failure for result in results for failure in result.get("failures", [])]:
        raise SystemExit(failures[0])
    placed = {result["pod"] for result in results if result["node"]}
    return [ask for index, ask in enumerate(mix[1]) if f"default/{_pod_name(index)}" in placed]


def _snapshot(mix: Mix) -> Iterator[Json]:
    fleet, asks = mix
    yield devices.device_class()
    for index, contents in enumerate(fleet):
        node = plain_node(f"node-{index:05}", "64")
        yield node
        yield from devices.pool(name_of(node), *contents)
    for index, ask in enumerate(asks):
        user = pod(_pod_name(index), "trainer")
        refer(user, devices.CLAIM, resourceClaimTemplateName=name_of(user))
        yield user
        yield devices.template(name_of(user), ask.request)


def _pod_name(index: int) -> str:
    return f"pod-{index:06}"


def _whole(node_count: int, rng: random.Random, is_node_uniform: bool) -> Mix:
    """Each model is as common as the requests for at least its memory. One pod in five asks for two GPUs."""
    fleet = []
    for _ in range(node_count):
        models = [rng.choice(MODELS)] * GPUS if is_node_uniform else rng.choices(MODELS, k=GPUS)
        fleet.append([{"devices": [devices.gpu(index, model) for index, model in enumerate(models)]}])
    asks: list[Ask] = []
    while sum(ask.count for ask in asks) < DEMAND * node_count * GPUS:
        asks.append(_at_least(rng.choice(MODELS), 2 if rng.random() < 0.2 else 1))
    return fleet, asks


def _shared(node_count: int, rng: random.Random) -> Mix:
    """Pods consume some of a GPU's memory."""

    def share(gibibytes: int) -> Ask:
        return Ask(gibibytes, 1, new_request("gpu", GPU, capacity={"requests": {"memory": f"{gibibytes}Gi"}}))

    gpus = [devices.gpu(index, WHOLE) | {"allowMultipleAllocations": True} for index in range(GPUS)]
    return [[{"devices": gpus}]] * node_count, _parts(node_count, rng, share)


def _partitioned(node_count: int, rng: random.Random) -> Mix:
    """A GPU is offered whole, and in halves, quarters and eighths. Each node lists them in an order of its own."""
    counter_sets = [{"name": f"gpu-{index}", "counters": _slots(0, WHOLE)} for index in range(GPUS)]
    parts = [
        devices.gpu(index, size)
        | {
            "name": f"gpu-{index}-{size}-at-{start}",
            "consumesCounters": [{"counterSet": f"gpu-{index}", "counters": _slots(start, size)}],
        }
        for index in range(GPUS)
        for size in PARTS
        for start in range(0, WHOLE, size)
    ]
    fleet: list[list[Json]] = [
        [{"sharedCounters": counter_sets}, {"devices": rng.sample(parts, len(parts))}] for _ in range(node_count)
    ]
    return fleet, _parts(node_count, rng, _at_least)


def _slots(start: int, size: int) -> Json:
    return {f"slot-{offset // SLOT}": {"value": "1"} for offset in range(start, start + size, SLOT)}


def _parts(node_count: int, rng: random.Random, ask_for: Callable[[int], Ask]) -> list[Ask]:
    sizes: list[int] = []
    while sum(sizes) < DEMAND * node_count * GPUS * WHOLE:
        sizes += rng.choices(PARTS, PART_WEIGHTS)
    return [ask_for(size) for size in sizes]


def _at_least(gibibytes: int, count: int = 1) -> Ask:
    selector = f"{MEMORY}.compareTo(quantity('{gibibytes}Gi')) >= 0"
    return Ask(gibibytes, count, new_request("gpu", GPU, selector, count=count))


MIXES: dict[str, Callable[[int, random.Random], Mix]] = {
    "whole, one model per node": partial(_whole, is_node_uniform=True),
    "whole, models mixed in a node": partial(_whole, is_node_uniform=False),
    "shared": _shared,
    "partitioned": _partitioned,
}
