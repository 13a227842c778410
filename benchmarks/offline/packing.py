"""How many of a mix of small and large device requests are placed by first fit, and how many by tight packing.

In every mix the pods arrive in seeded order, and ask for a tenth more than the fleet has.
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks import devices, options
from benchmarks.binaries import Binaries
from benchmarks.devices import GPU
from benchmarks.manifests import (
    node_name,
    plain_node,
    pod,
)
from benchmarks.tables import Table
from testcluster.manifests import (
    Json,
    as_list,
    name_of,
    new_request,
    refer_to_claim,
    scheduler_config,
)

MEMORY = f"device.capacity['{GPU}'].memory"
OVERSUBSCRIPTION = 1.1
GPUS = 4
# In GiB: the models of whole GPUs, and the parts in which the largest is shared or partitioned.
MODELS = (16, 24, 40, 80)
PARTS = (10, 20, 40, 80)
PART_WEIGHTS = (4, 3, 2, 1)
SLOT = PARTS[0]
WHOLE = PARTS[-1]


@dataclass(frozen=True)
class Demand:
    """What one pod asks for: `count` times `gibibytes` of GPU memory."""

    gibibytes: int
    count: int
    request: Json


# A mix gives the contents of each node's slices, and what each pod asks for.
Mix = tuple[list[list[Json]], list[Demand]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node_counts(parser, 50)
    options.add_count(parser, "--seeds", 5, "orders of arrival to sum over")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    for node_count in options.node_counts(args):
        _run_size(binaries.wasched, node_count, args.seeds)


def _run_size(binary: str, node_count: int, seeds: int) -> None:
    table = Table(f"{node_count} nodes of {GPUS} GPUs, summed over {seeds} seeds. A large pod asks for {WHOLE} GiB.")
    for name, make in MIXES.items():
        mixes = [make(node_count, random.Random(seed)) for seed in range(1, seeds + 1)]
        asked = [demands for _, demands in mixes]
        first = [_placed(binary, mix, "FirstFit") for mix in mixes]
        tight = [_placed(binary, mix, "Tight") for mix in mixes]
        row: dict[str, object] = {"Mix": name}
        for heading, runs in {"Asked": asked, "First fit": first, "Tight": tight}.items():
            demands = [demand for one in runs for demand in one]
            row[f"{heading}, pods"] = len(demands)
            row[f"{heading}, large"] = sum(demand.gibibytes == WHOLE for demand in demands)
            row[f"{heading}, GiB"] = sum(demand.gibibytes * demand.count for demand in demands)
        gains = [len(own) - len(other) for own, other in zip(tight, first, strict=True)]
        table.add(row | {"Pods gained, by seed": " ".join(f"{gain:+}" for gain in gains)})


def _placed(binary: str, mix: Mix, packing: str) -> list[Demand]:
    profile = {"pluginConfig": [{"name": "DynamicResources", "args": {"packing": packing}}]}
    config = scheduler_config(profiles=[profile])
    snapshot = json.dumps(as_list(_snapshot(mix)))
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print(json.dumps(config), file=file, flush=True)
        command = [binary, "schedule", "-f", "-", "-o", "json", "--kubernetes-version=1.37", "--config", file.name]
        results = json.loads(subprocess.check_output(command, input=snapshot, text=True))["results"]
    if failures := [failure for result in results for failure in result.get("failures", [])]:
        raise SystemExit(failures[0])
    placed = {result["pod"] for result in results if result["node"]}
    return [demand for index, demand in enumerate(mix[1]) if f"default/{_pod_name(index)}" in placed]


def _snapshot(mix: Mix) -> Iterator[Json]:
    fleet, demands = mix
    yield devices.device_class()
    for index, contents in enumerate(fleet):
        node = plain_node(node_name(index), "64")
        yield node
        yield from devices.pool(name_of(node), *contents)
    for index, demand in enumerate(demands):
        user = pod(_pod_name(index), "trainer")
        refer_to_claim(user, devices.CLAIM, resourceClaimTemplateName=name_of(user))
        yield user
        yield devices.template(name_of(user), demand.request)


def _pod_name(index: int) -> str:
    return f"pod-{index:06}"


def _whole(node_count: int, rng: random.Random, is_node_uniform: bool) -> Mix:
    """Each model is as common as the requests for at least its memory. One pod in five asks for two GPUs."""
    fleet = []
    for _ in range(node_count):
        models = [rng.choice(MODELS)] * GPUS if is_node_uniform else rng.choices(MODELS, k=GPUS)
        fleet.append([{"devices": [devices.gpu(index, model) for index, model in enumerate(models)]}])
    demands: list[Demand] = []
    while sum(demand.count for demand in demands) < OVERSUBSCRIPTION * node_count * GPUS:
        demands.append(_at_least(rng.choice(MODELS), 2 if rng.random() < 0.2 else 1))
    return fleet, demands


def _shared(node_count: int, rng: random.Random) -> Mix:
    """Pods consume some of a GPU's memory."""

    def share(gibibytes: int) -> Demand:
        return Demand(gibibytes, 1, new_request("gpu", GPU, capacity={"requests": {"memory": f"{gibibytes}Gi"}}))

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


def _parts(node_count: int, rng: random.Random, demand_of: Callable[[int], Demand]) -> list[Demand]:
    sizes: list[int] = []
    while sum(sizes) < OVERSUBSCRIPTION * node_count * GPUS * WHOLE:
        sizes += rng.choices(PARTS, PART_WEIGHTS)
    return [demand_of(size) for size in sizes]


def _at_least(gibibytes: int, count: int = 1) -> Demand:
    selector = f"{MEMORY}.compareTo(quantity('{gibibytes}Gi')) >= 0"
    return Demand(gibibytes, count, new_request("gpu", GPU, selector, count=count))


MIXES: dict[str, Callable[[int, random.Random], Mix]] = {
    "whole, one model per node": partial(_whole, is_node_uniform=True),
    "whole, models mixed in a node": partial(_whole, is_node_uniform=False),
    "shared": _shared,
    "partitioned": _partitioned,
}
