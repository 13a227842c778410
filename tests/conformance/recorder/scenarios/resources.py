"""NodeResourcesFit and NodeResourcesBalancedAllocation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from testcluster.manifests import Json, append, container, manifest, terminate

from .case import Case
from .scoring import vary_resource_scoring

GPU = "example.com/gpu"
FPGA = "vendor.example/fpga"

Shaper = Callable[[Json], None]


def _build(case: Case, shape: Shaper, extras: Sequence[str] = ()) -> None:
    """Gives the spec of the pending pod, and of some running ones, the same kind of shape."""
    shape(case.pod["spec"])
    for node in case.some_nodes(0.6):
        shape(case.place(node, "peer", case.modest_requests())["spec"])
    for node in case.some_nodes(1 if case.tight else 0.6):
        cpu, memory = _allocatable(node)
        shares = [case.rng.uniform(0.05, 0.9), case.rng.uniform(0.05, 0.9)]
        for index in case.some((0, 1), 1, 2) if case.tight else ():
            shares[index] = case.pick(0.999, 1, 1.1)
        case.place(
            node, "batch", {"cpu": f"{int(cpu * shares[0])}m", "memory": f"{int(memory * shares[1]) // 1024**2}Mi"}
        )
    vary_resource_scoring(case, extras)


def _allocatable(node: Json) -> tuple[int, int]:
    """Returns millicores and bytes."""
    allocatable = node["status"]["allocatable"]
    return int(allocatable["cpu"].removesuffix("m")), int(allocatable["memory"].removesuffix("Ki")) * 1024


def _offer(case: Case, resource: str, *amounts: str) -> None:
    for node in case.some_nodes(0.8):
        node["status"]["capacity"][resource] = node["status"]["allocatable"][resource] = case.pick(*amounts)


def _asking(case: Case, amounts: dict[str, tuple[str, ...]]) -> Shaper:
    def shape(spec: Json) -> None:
        spec["containers"] = [container(case.modest_requests() | {key: case.pick(*amounts[key]) for key in amounts})]

    return shape


def _init_container(case: Case, name: str, sidecar: bool = False) -> Json:
    requests = case.pick(
        case.modest_requests(), {"cpu": "1200m"}, {"memory": "2Gi"}, {"cpu": "1", "memory": "64Mi"}, {}
    )
    return container(requests, name, **({"restartPolicy": "Always"} if sidecar else {}))


def several_containers(case: Case) -> None:
    limits_only = {"name": "limited", "image": "app:1", "resources": {"limits": case.modest_requests()}}
    _build(case, lambda spec: append(spec, "containers", container(case.modest_requests(), "proxy"), limits_only))


def init_containers(case: Case) -> None:
    _build(case, lambda spec: append(spec, "initContainers", *(_init_container(case, f"init-{n}") for n in range(2))))


def sidecars(case: Case) -> None:
    def shape(spec: Json) -> None:
        kinds = case.some((True, True, False, False), 3, 3)
        spec["initContainers"] = [_init_container(case, f"init-{n}", sidecar) for n, sidecar in enumerate(kinds)]

    _build(case, shape)


def overhead(case: Case) -> None:
    cpu = case.pick(120, 250, 600)
    memory = case.pick(120, 350)
    name = f"sandbox-{cpu}-{memory}"
    fixed = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    case.add(manifest("node.k8s.io/v1", "RuntimeClass", name, handler="sandbox", overhead={"podFixed": fixed}))
    _build(case, lambda spec: spec.update(runtimeClassName=name, initContainers=[_init_container(case, "init")]))


def pod_level(case: Case) -> None:
    def shape(spec: Json) -> None:
        budget = {"cpu": case.pick("900m", "1500m"), "memory": case.pick("1200Mi", "3Gi")}
        kept = {key: budget[key] for key in case.some(list(budget), 1, 2)}
        spec["resources"] = {case.rotate("requests", "limits"): kept}
        spec["containers"] = [container(case.pick({}, case.modest_requests())), container({}, "proxy")]

    _build(case, shape)


def pod_level_with_overhead(case: Case) -> None:
    fixed = {"cpu": "250m", "memory": "120Mi"}
    case.add(manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead={"podFixed": fixed}))
    budget = {"requests": case.pick({"cpu": "1", "memory": "1500Mi"}, {"cpu": "1"})}
    _build(case, lambda spec: spec.update(runtimeClassName="sandbox", resources=budget))


def extended(case: Case) -> None:
    _offer(case, GPU, "2", "4", "8")
    _offer(case, FPGA, "1", "2", "4")
    _build(case, _asking(case, case.pick({GPU: ("1", "2")}, {GPU: ("1", "2"), FPGA: ("1",)})), (GPU, FPGA))


def extended_unrequested(case: Case) -> None:
    _offer(case, GPU, "2", "4")
    _build(case, _asking(case, {GPU: ("1", "3")}), (GPU,))
    case.pod["spec"]["containers"] = [container(case.modest_requests() | case.pick({}, {GPU: "0"}))]


def ignored_resources(case: Case) -> None:
    _offer(case, GPU, "1", "4")
    _build(case, _asking(case, {GPU: ("1", "2"), FPGA: ("1",)}), (GPU,))
    ignored = case.rotate({"ignoredResources": [FPGA]}, {"ignoredResourceGroups": ["vendor.example"]})
    case.configure("NodeResourcesFit", **ignored)


def ephemeral_storage(case: Case) -> None:
    _offer(case, "ephemeral-storage", "20Gi", "47233297124", "100G")
    _build(case, _asking(case, {"ephemeral-storage": ("1Gi", "8G", "15Gi")}), ("ephemeral-storage",))


def hugepages(case: Case) -> None:
    _offer(case, "hugepages-2Mi", "256Mi", "1Gi", "2Gi")
    _offer(case, "hugepages-1Gi", "0", "2Gi", "4Gi")
    amounts: dict[str, tuple[str, ...]] = {"hugepages-2Mi": ("64Mi", "128Mi", "512Mi")}
    if case.rotate(True, False):
        amounts["hugepages-1Gi"] = ("1Gi",)
    _build(case, _asking(case, amounts), ("hugepages-2Mi",))


def pod_count(case: Case) -> None:
    _offer(case, "pods", "1", "2", "2", "3")
    _build(case, lambda spec: None)


def no_requests(case: Case) -> None:
    _build(case, lambda spec: spec.update(containers=[container({}, f"idle-{n}") for n in range(case.pick(1, 3))]))


def zero_requests(case: Case) -> None:
    partial = ({"cpu": "0", "memory": "0"}, {"cpu": "0", "memory": "1Gi"}, {"cpu": "500m"}, {"memory": "700Mi"})
    _build(case, lambda spec: spec.update(containers=[container(case.pick(*partial))]))


def odd_quantities(case: Case) -> None:
    cpu = ("0.1", "1500m", "1e-1", "0.0005", "1.25", "333333u", "15e-1")
    memory = ("1e3", "129M", "123Mi", "129e6", "128974848", "1.5Gi", "0.3Gi", "1500m", "1G", "900000k")
    _build(case, _asking(case, {"cpu": cpu, "memory": memory}))
    for node in case.some_nodes(0 if case.tight else 0.4):
        node["status"]["allocatable"].update(
            cpu=case.pick("1.9", "2e0", "1999500u"), memory=case.pick("4e9", "3.7Gi", "3900M")
        )


def exact_fit(case: Case) -> None:
    """Leaves each node a millicore or a byte on either side of what the pod needs."""
    case.pod["spec"]["containers"] = [container({"cpu": "0.5", "memory": "129M"})]
    for node in case.nodes:
        cpu, memory = _allocatable(node)
        short = ((-1, 0), (0, -1), (-1, -1))
        spare_cpu, spare_memory = case.pick(*short) if case.tight or case.chance(0.35) else case.pick((0, 0), (1, 1))
        case.place(
            node, "batch", {"cpu": f"{cpu - 500 - spare_cpu}m", "memory": str(memory - 129_000_000 - spare_memory)}
        )
    vary_resource_scoring(case)


def finished_pods(case: Case) -> None:
    """Pods that have ended hold nothing; pods that are still terminating do."""
    _build(case, lambda spec: None)
    for node in case.some_nodes(0.6):
        pod = case.place(node, "job", {"cpu": node["status"]["allocatable"]["cpu"]})
        pod["status"]["phase"] = case.pick("Succeeded", "Failed", "Running")
        if pod["status"]["phase"] == "Running":
            terminate(pod)


def resized_pods(case: Case) -> None:
    """The kubelet reports other resources than the spec now asks for."""
    _build(case, lambda spec: None)
    for node in case.some_nodes(0.6):
        status = case.place(node, "resized", case.modest_requests())["status"]
        held = case.modest_requests()
        reported = {"name": "main", "image": "app:1", "allocatedResources": held, "resources": {"requests": held}}
        status["containerStatuses"] = [{**reported, "state": {"running": {}}}]
        if reason := case.pick(None, "Deferred", "Infeasible"):
            status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]


SCENARIOS = (
    sidecars,
    init_containers,
    several_containers,
    pod_level,
    overhead,
    pod_level_with_overhead,
    extended,
    ephemeral_storage,
    ignored_resources,
    extended_unrequested,
    hugepages,
    pod_count,
    no_requests,
    zero_requests,
    odd_quantities,
    exact_fit,
    finished_pods,
    resized_pods,
)
