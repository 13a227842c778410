"""Measures what tenants cost one another, through a real API server.

Every tenant has a Rust policy of its own, which reads the pod's name so that no answer is reused. The honest ones
create pods at a steady rate, and a pod's wait runs from the request that creates it until a watch shows it bound. A
fifth of the hostile ones, and at least one, keep the compiler busy. The others share a flood of pods, which each phase
treats in its own way:

quiet      there is no flood, and nothing to compile
control    the flood is for another scheduler, and there is nothing to compile: what the flood costs without wasched
placed     as control, but wasched binds the flood by honest policies: what that many pods cost in any case
hostile    their policies loop for ever
grinding   their policies stop just short of the budget and succeed, so no breaker rests them
nibbling   their policies take a few milliseconds, which is too little to count as a slow call
reading    their policies spend the budget on reads, which the scheduling thread has to serve

The phases take turns in several rounds, since a machine's speed drifts, and the waits of all rounds are pooled.
Then policies that were never compiled are applied one by one, and timed until their status is Ready.
"""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.synchronize import Event

from benchmarks import options
from benchmarks.binaries import Binaries
from benchmarks.live import components
from benchmarks.live.installation import control_plane_with_crds
from benchmarks.live.tenancy import BOUND, config_map, pod, policy, populate, uncached_wasched, wait_until_ready, waits
from benchmarks.live.traffic import ticks
from benchmarks.manifests import (
    SCHEDULER_NAME,
)
from benchmarks.tables import Table
from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    Json,
)

# A step takes 18 units of fuel, and a read of names 128 a node. A tenant gets 400 million by default.
ROGUE_ARGS = {
    "hostile": {"steps": 2**32 - 1, "names": 0},
    "grinding": {"steps": 20_000_000, "names": 0},
    "nibbling": {"steps": 1_000_000, "names": 0},
    "reading": {"steps": 0, "names": 500_000},
}
PHASES = ("quiet", "control", "placed", *ROGUE_ARGS)
WARM_UP_RATE = 60
# How long the hostile tenants are at work before the others' pods are timed.
LEAD_SECONDS = 5


@dataclass
class Tenants:
    honest: list[str]
    flooders: list[str]
    compilers: list[str]
    honest_code: bytes
    rogue_code: bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "phases", list(PHASES))
    options.add_count(parser, "--nodes", 1000)
    options.add_count(parser, "--tenants", 100)
    options.add_count(parser, "--hostile", 2, "of the tenants")
    options.add_rate(parser, "--rate", 20, "pods a second, of the honest tenants together")
    options.add_rate(parser, "--flood-rate", 60, "pods a second, of the hostile tenants together")
    options.add_rate(parser, "--seconds", 25, "of each phase in each round")
    options.add_count(parser, "--rounds", 2)
    options.add_count(parser, "--applied", 10, "new policies to time until they are in force")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    if not 2 <= args.hostile < args.tenants or args.rate * args.seconds < 2 or args.flood_rate <= 0:
        raise SystemExit("it takes two hostile tenants, an honest one, two pods and a flood")

    compilers = max(1, args.hostile // 5)
    tenants = Tenants(
        honest=[f"tenant-{index:03}" for index in range(args.tenants - args.hostile)],
        flooders=[f"flooder-{index}" for index in range(args.hostile - compilers)],
        compilers=[f"compiler-{index}" for index in range(compilers)],
        honest_code=components.honest(binaries.wasched, "rust"),
        rogue_code=components.rogue(binaries.wasched),
    )
    everyone = [*tenants.honest, *tenants.flooders, *tenants.compilers]
    with control_plane_with_crds() as plane:
        populate(plane, args.nodes, everyone, tenants.honest_code)
        with uncached_wasched(plane, binaries).running(plane):
            for tenant in everyone:
                wait_until_ready(plane.api, policy(tenant))
            compare_phases(plane, args, tenants)
            apply = partial(time_to_force, plane.api, tenants.honest[0], tenants.honest_code)
            times = [apply(number) for number in range(args.applied)]
    table = Table(f"From applying a new Rust policy of {len(tenants.honest_code) >> 10} KiB until it is in force")
    table.add({"Policies": len(times), "Median, s": f"{statistics.median(times):.2f}", "Worst, s": f"{max(times):.2f}"})


def compare_phases(plane: ControlPlane, args: argparse.Namespace, tenants: Tenants) -> None:
    phases = args.phases
    times: dict[str, list[float]] = {phase: [] for phase in phases}
    flooded: dict[str, list[bool]] = {phase: [] for phase in phases}
    for number, phase in itertools.product(range(args.rounds), phases):
        name = f"{phase}-{number}"
        # One pod for each tenant starts any worker that has ended during the last phase.
        waits(plane, f"before-{name}", tenants.honest, WARM_UP_RATE, len(tenants.honest))
        with disturbance(plane, phase, name, args.flood_rate, tenants):
            times[phase] += waits(plane, name, tenants.honest, args.rate, round(args.rate * args.seconds))
        flood_pods = (item for tenant in tenants.flooders for item in clear(plane.api, tenant, phase, name))
        flooded[phase] += ("nodeName" in item["spec"] for item in flood_pods)
        if any(flooded[phase]) != (phase not in ("quiet", "control", "hostile")):
            raise SystemExit(f"{sum(flooded[phase])} pods of the flood were bound in the {phase} phase")

    table = Table(
        f"{args.tenants} tenants, {args.hostile} of them hostile, {args.nodes} nodes, {args.rate:g} pods/s "
        f"for {args.rounds * args.seconds:g} s, and a flood of {args.flood_rate:g} pods/s"
    )
    tails = {phase: statistics.quantiles(times[phase], n=100, method="inclusive")[98] for phase in phases}
    for phase, tail in tails.items():
        table.add(
            {
                "Phase": phase,
                "Median wait, ms": f"{1000 * statistics.median(times[phase]):.1f}",
                "99th percentile, ms": f"{1000 * tail:.1f}",
                "Against control": f"{tail / tails['control']:.2f}x" if "control" in tails else "",
                "Flood pods": len(flooded[phase]),
                "Of them bound": sum(flooded[phase]),
            }
        )


def clear(api: ApiClient, tenant: str, phase: str, name: str) -> list[Json]:
    """Deletes a flooder's pods and returns them. Its rogue policy goes afterwards, or they would all be bound."""
    pods: list[Json] = api.request("DELETE", f"/api/v1/namespaces/{tenant}/pods?gracePeriodSeconds=0")["items"]
    if phase in ROGUE_ARGS:
        api.delete(policy(tenant, name))
    return pods


@contextmanager
def disturbance(plane: ControlPlane, phase: str, name: str, flood_rate: float, tenants: Tenants) -> Iterator[None]:
    with ExitStack() as stack:
        if phase in ROGUE_ARGS:
            for tenant in tenants.flooders:
                plane.api.create(config_map(tenant, tenants.rogue_code, name))
                plane.api.create(policy(tenant, name, ROGUE_ARGS[phase]))
            for tenant in tenants.flooders:
                wait_until_ready(plane.api, policy(tenant, name))
            for tenant in tenants.compilers:
                stack.enter_context(in_own_process(plane, partial(keep_compiling, tenant, name, tenants.honest_code)))
        if phase != "quiet":
            scheduler_name = "another" if phase == "control" else SCHEDULER_NAME
            stack.enter_context(in_own_process(plane, partial(flood, tenants.flooders, flood_rate, scheduler_name)))
        time.sleep(LEAD_SECONDS)
        yield


@contextmanager
def in_own_process(plane: ControlPlane, work: Callable[[ApiClient, Event], None]) -> Iterator[None]:
    """Runs `work` for the length of the block, in a process of its own so that it does not hold up the timing."""
    context = multiprocessing.get_context("fork")
    stop = context.Event()

    def body() -> None:
        with closing(plane.connect()) as api:
            work(api, stop)

    process = context.Process(target=body, daemon=True)
    process.start()
    try:
        yield
    finally:
        stop.set()
        process.join()
    if process.exitcode:
        raise SystemExit("a disturbance ended early")


def flood(tenants: list[str], rate: float, scheduler_name: str, api: ApiClient, stop: Event) -> None:
    for number in itertools.takewhile(lambda _: not stop.is_set(), ticks(rate)):
        api.create(pod(tenants[number % len(tenants)], f"flood-{number}", {}, scheduler_name))


def keep_compiling(tenant: str, phase: str, honest: bytes, api: ApiClient, stop: Event) -> None:
    """Applies a component that is slow to compile, and another as soon as it has loaded or been refused."""
    for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        name = f"{phase}-{number}"
        rule = policy(tenant, name)
        api.create(config_map(tenant, components.slow_to_compile(components.edition(honest, name)), name))
        api.create(rule)
        reason = "Loading"
        # A compilation outlasts its policy, and must not reach into the next phase.
        while reason == "Loading":
            time.sleep(0.5)
            reason = api.get(rule).get("status", {}).get("conditions", [{}])[0].get("reason", reason)
        api.delete(rule)
        if reason not in ("Loaded", "TooCostly"):
            raise SystemExit(f"the slow component was refused as {reason}")


def time_to_force(api: ApiClient, tenant: str, honest: bytes, number: int) -> float:
    """Times a new policy from the creation of its ConfigMap until it is Ready, and checks that it is in force."""
    name = f"applied-{number}"
    rule = policy(tenant, name)
    code = config_map(tenant, components.edition(honest, name), name)
    start = time.monotonic()
    api.create(code)
    api.create(rule)
    digest = wait_until_ready(api, rule)["inForce"]["digest"]
    elapsed = time.monotonic() - start
    probe = api.create(pod(tenant, name, {}))
    events = api.watch(api.collection_of(probe), f"fieldSelector=metadata.name%3D{name},{BOUND}")
    if digest not in next(events)["object"]["metadata"]["annotations"]["wasched.io/policies"]:
        raise SystemExit(f"{name} was Ready before it was in force")
    api.delete(rule)
    return elapsed
