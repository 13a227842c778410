"""Tenants with a policy each on a real API server, and the waits of their pods."""

from __future__ import annotations

import base64
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import workloads
from benchmarks.binaries import Binaries
from benchmarks.live import components
from benchmarks.live.schedulers import Scheduler, wasched
from benchmarks.live.traffic import ticks
from benchmarks.manifests import (
    SCHEDULER_NAME,
    namespace_named,
)
from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane
from testcluster.manifests import (
    ZONE,
    Json,
    manifest,
)

PATIENCE_SECONDS = 300
# Without a version, a watch first waits for its cache to reach the latest write of any kind, and may time out.
BOUND = "spec.nodeName!%3D&resourceVersion=0"


def config_map(tenant: str, wasm: bytes, name: str = "rule") -> Json:
    data = {"policy.wasm": base64.b64encode(wasm).decode()}
    return manifest("v1", "ConfigMap", name, tenant, binaryData=data)


def policy(tenant: str, name: str = "rule", args: Json | None = None) -> Json:
    args = args or {"label": ZONE, "value": f"zone-{'abc'[sum(tenant.encode()) % 3]}", "required": True}
    return {
        "apiVersion": "wasched.io/v1alpha1",
        "kind": "SchedulingPolicy",
        "metadata": {"name": name, "namespace": tenant},
        "spec": {"source": f"configmap://{name}/policy.wasm", "args": args},
    }


def pod(tenant: str, name: str, labels: dict[str, str], scheduler_name: str = SCHEDULER_NAME) -> Json:
    template = workloads.pods("basic", 1, scheduler_name, seed=1)[0]
    return {**template, "metadata": {"name": name, "namespace": tenant, "labels": labels}}


def populate(plane: ControlPlane, nodes: int, tenants: list[str], honest: bytes) -> None:
    for node in workloads.nodes(nodes, seed=1):
        plane.api.create(node)
    for tenant in tenants:
        plane.api.create(namespace_named(tenant))
        plane.api.create(config_map(tenant, components.edition(honest, tenant)))
        plane.api.create(policy(tenant))


def uncached_wasched(plane: ControlPlane, binaries: Binaries, *wrapper: str) -> Scheduler:
    """wasched with an empty cache, so that it compiles every policy."""
    return wasched(binaries, wrapper=["env", f"WASCHED_CACHE_DIR={plane.directory / 'cache'}", *wrapper])


def wait_until_ready(api: ApiClient, rule: Json) -> Json:
    """Waits until a policy is Ready, and returns its status."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (status := api.get(rule).get("status", {})).get("conditions", [{}])[0].get("status") != "True":
        if time.monotonic() > deadline:
            raise SystemExit(f"{api.path_of(rule)} is not ready: {status}")
        time.sleep(0.01)
    return dict(status)


def waits(plane: ControlPlane, phase: str, tenants: list[str], rate: float, count: int) -> list[float]:
    """Creates pods for the tenants in turn, and returns how long each waited. Each must have met its policy."""
    created: dict[str, float] = {}
    bound: dict[str, float] = {}

    def observe() -> None:
        for event in plane.api.watch("/api/v1/pods", f"labelSelector=phase%3D{phase}&fieldSelector={BOUND}"):
            metadata = event["object"]["metadata"]
            bound.setdefault(metadata["name"], time.monotonic())
            if not metadata["annotations"]["wasched.io/policies"].startswith(f"{metadata['namespace']}/rule@"):
                raise SystemExit(f"{metadata['name']} was placed without its policy")
            if len(bound) == count:
                return

    clients = threading.local()

    def create(number: int) -> None:
        if not hasattr(clients, "api"):
            clients.api = plane.connect()
        name = f"{phase}-{number}"
        new_pod = pod(tenants[number % len(tenants)], name, {"phase": phase})
        created[name] = time.monotonic()
        clients.api.create(new_pod)

    # A slow answer must not put off the next request, or the worst moments would be sampled least.
    with ThreadPoolExecutor(1) as observer, ThreadPoolExecutor(8) as writers:
        observed = observer.submit(observe)
        time.sleep(0.5)
        for written in [writers.submit(create, number) for number in itertools.islice(ticks(rate), count)]:
            written.result()
        observed.result()
    return [bound[name] - start for name, start in created.items()]
