"""What Kubernetes 1.34 has behind feature gates, and later releases by default. Record these with `--device-gates`.

The cases keep clear of 1.34's bugs, which later releases have fixed: it checks the capacity of a slice's first devices
in place of the chosen one's, and does not give back the counters of a device that a taint or a constraint rules out.
"""

from __future__ import annotations

from collections.abc import Sequence

from testcluster.manifests import ZONE, Json, expression, labels_of, manifest, name_of, new_device, new_request

from .case import Case
from .device_objects import (
    ATTRIBUTES,
    FPGA,
    GPU,
    IS_LARGE,
    LARGE,
    MEDIUM,
    NIC,
    SMALL,
    add_class,
    add_local_slice,
    add_slice,
    deal,
    demand,
    devices_of,
    first_of,
    named_devices,
    new_gpus,
    occupy,
    stagger,
)

UNHEALTHY = {"key": "example.com/health", "value": "degraded", "effect": "NoSchedule"}
EXTENDED = "example.com/gpu"


def _partition(name: str, slots: Sequence[int]) -> Json:
    """A part of one GPU that takes some of its four memory slots, and 10Gi for each."""
    counters = {f"slot-{slot}": {"value": "1"} for slot in slots} | {"memory": {"value": f"{10 * len(slots)}Gi"}}
    device = new_device(name, {"slots": len(slots)})
    return device | {"consumesCounters": [{"counterSet": "gpu-0", "counters": counters}]}


def _partitioned_gpu(case: Case, node: Json) -> Json:
    quarters = [_partition(f"quarter-{slot}", [slot]) for slot in range(4)]
    halves = [_partition("half-0", [0, 1]), _partition("half-1", [2, 3])]
    parts = case.rng.sample([_partition("whole", range(4)), *halves, *quarters], 7)
    source = add_local_slice(case, node, parts)
    counters = {f"slot-{slot}": {"value": "1"} for slot in range(4)} | {"memory": {"value": "40Gi"}}
    source["spec"]["sharedCounters"] = [{"name": "gpu-0", "counters": counters}]
    return source


def _take(case: Case, node: Json, source: Json, names: Sequence[str]) -> None:
    if names:
        occupy(case, node, source, [device for device in devices_of(source) if device["name"] in names])


def partitions(case: Case) -> None:
    """A half needs two slots side by side."""
    fitting: Sequence[list[str]] = ([], ["quarter-0"], ["half-1"], ["quarter-2", "quarter-3"])
    for node, taken in deal(case, fitting, (["whole"], ["quarter-1", "quarter-2"]), case.tight):
        _take(case, node, _partitioned_gpu(case, node), taken)
    demand(case, new_request("half", add_class(case), f"{ATTRIBUTES}.slots == 2"))


def partitions_together(case: Case) -> None:
    """The first quarter that is tried may leave no half."""
    for node, taken in deal(case, ([], ["quarter-0"], ["quarter-3"]), (["half-0"], ["quarter-0", "quarter-2"])):
        _take(case, node, _partitioned_gpu(case, node), taken)
    gpu = add_class(case)
    quarter = new_request("quarter", gpu, f"{ATTRIBUTES}.slots == 1")
    demand(case, quarter, new_request("half", gpu, f"{ATTRIBUTES}.slots == 2"))


def devices_across_nodes(case: Case) -> None:
    """Each device of one slice says which nodes reach it."""
    first, second, *_ = stagger(case)
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", labels_of(second)[ZONE])]}]}
    reaches: list[Json] = [{"nodeName": name_of(first)}, *[{"nodeSelector": in_zone}] * 2, {"allNodes": True}]
    devices = [device | reach for device, reach in zip(named_devices(case, "fpga", [{}] * 4), reaches, strict=True)]
    source = add_slice(case, FPGA, case.rng.sample(devices, 4), {"perDeviceNodeSelection": True}, name="fabric")
    if case.tight:
        occupy(case, second, source, devices[1:2])
    demand(case, new_request("fpgas", add_class(case, FPGA), count=case.pick(2, 3)))


def _shared_nic(case: Case, node: Json, policy: Json, used: Sequence[str]) -> None:
    bandwidth = {"value": "10G", "requestPolicy": policy} if policy else {"value": "10G"}
    nic = new_device("nic-0", {}) | {"allowMultipleAllocations": True, "capacity": {"bandwidth": bandwidth}}
    source = add_local_slice(case, node, [nic], NIC)
    for index, amount in enumerate(used):
        (result,) = occupy(case, node, source, [nic])["status"]["allocation"]["devices"]["results"]
        result |= {"shareID": f"00000000-0000-4000-8000-{index:012}", "consumedCapacity": {"bandwidth": amount}}


def consumable_capacity(case: Case) -> None:
    """A request is rounded up by the device's policy, and one that names no amount takes the default or all."""
    policy: Json = case.rotate(
        {},
        {"default": "2G", "validRange": {"min": "2G", "step": "2G", "max": "8G"}},
        {"default": "1G", "validValues": ["1G", "5G", "10G"]},
    )
    for node, used in deal(case, ([], ["2G", "2G"], ["6G"]), (["7G"], ["5G", "5G"], ["8G"])):
        _shared_nic(case, node, policy, used)
    amount = case.pick("3G", "2500M", "4G", "9G", "")
    fields: Json = {"capacity": {"requests": {"bandwidth": amount}}} if amount else {}
    demand(case, new_request("nic", add_class(case, NIC), "device.allowMultipleAllocations", **fields))


def shares_of_one_device(case: Case) -> None:
    """Two requests of one claim may share a device, while it has enough for both."""
    for node, used in deal(case, ([], ["4G"]), (["5G"], ["8G"]), case.tight):
        _shared_nic(case, node, {}, used)
    nic = add_class(case, NIC)
    capacity = {"requests": {"bandwidth": "3G"}}
    demand(case, new_request("in", nic, capacity=capacity), new_request("out", nic, capacity=capacity))


def capacity_of_whole_devices(case: Case) -> None:
    """On a device that is not shared, an amount only selects."""
    for node, model in deal(case, (LARGE, MEDIUM), (SMALL,), case.tight):
        add_local_slice(case, node, new_gpus(case, [model] * 2))
    name = case.pick("memory", "memory", "memory", "lanes")
    demand(case, new_request("gpu", add_class(case), capacity={"requests": {name: "20Gi"}}))


def distinct_attribute(case: Case) -> None:
    for node, roots in deal(case, ((0, 0, 1), (2, 1, 0)), ((0, 0, 0), (0, None, None)), case.tight):
        add_local_slice(case, node, new_gpus(case, [LARGE] * 3, "numa", roots))
    gpu = add_class(case)
    demand(case, new_request("a", gpu), new_request("b", gpu), constraints=[{"distinctAttribute": f"{GPU}/numa"}])


def _tolerations(case: Case) -> list[Json]:
    key = UNHEALTHY["key"]
    return case.pick(
        [],
        [{"key": key, "operator": "Exists"}],
        [{"key": key, "value": "degraded", "effect": "NoSchedule"}],
        [{"key": key, "value": "lost"}],
        [{"operator": "Exists", "effect": "NoExecute"}],
    )


def device_taints(case: Case) -> None:
    for node, effects in deal(case, ((None, None), ("NoSchedule", None, None)), (("NoSchedule", "NoExecute"),)):
        gpus = new_gpus(case, [LARGE] * len(effects))
        for gpu, effect in zip(gpus, effects, strict=True):
            gpu |= {"taints": [UNHEALTHY | {"effect": effect}]} if effect else {}
        add_local_slice(case, node, gpus)
    class_name = add_class(case)
    strict = new_request("healthy", class_name, IS_LARGE, count=case.pick(2, 3))
    lenient = new_request("any", class_name, count=case.pick(1, 2), tolerations=_tolerations(case))
    demand(case, case.rotate(lenient, first_of("gpus", strict, lenient)))


def taint_rules(case: Case) -> None:
    """A rule without a selector taints nothing, and one with an empty selector everything."""
    nodes = stagger(case)
    sources = [add_local_slice(case, node, new_gpus(case, [LARGE] * 2)) for node in nodes]
    one_device = {"driver": GPU, "pool": name_of(nodes[1]), "device": devices_of(sources[1])[0]["name"]}
    for selector in ({"pool": name_of(nodes[0])}, one_device, case.pick(None, {"driver": NIC}, {"driver": NIC}, {})):
        spec = {"taint": UNHEALTHY} | ({} if selector is None else {"deviceSelector": selector})
        case.add(manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", case.fresh_name("rule"), spec=spec))
    demand(case, new_request("gpus", add_class(case), count=case.pick(1, 2), tolerations=_tolerations(case)))


def extended_resources(case: Case) -> None:
    """A node offers the resource through a device plugin, through a class, or not at all."""
    name = case.rotate(EXTENDED, EXTENDED, f"deviceclass.resource.kubernetes.io/{GPU}")
    add_class(case, extendedResourceName=EXTENDED)
    for node, layout in deal(case, ("slice", "plugin"), ("busy", "bare", "small plugin"), case.tight):
        if layout in ("slice", "busy"):
            source = add_local_slice(case, node, new_gpus(case, [LARGE] * 3))
            occupy(case, node, source, devices_of(source)[: 2 if layout == "busy" else 1])
        elif layout != "bare":
            for part in ("capacity", "allocatable"):
                node["status"].setdefault(part, {})[EXTENDED] = "4" if layout == "plugin" else "1"
    resources = case.pod["spec"]["containers"][0]["resources"]
    resources["requests"][name] = "2"
    resources.setdefault("limits", {})[name] = "2"


def binding_conditions(case: Case) -> None:
    """A pool whose devices have yet to be attached is the last resort."""
    conditions = {"bindingConditions": ["example.com/attached"], "bindingFailureConditions": ["example.com/failed"]}
    remote = [gpu | conditions | {"bindsToNode": True} for gpu in new_gpus(case, [LARGE] * 2)]
    add_slice(case, GPU, remote, {"allNodes": True}, name="a-fabric")
    for node, count in deal(case, (2, 3), (0, 1), case.tight):
        if count:
            add_local_slice(case, node, new_gpus(case, [LARGE] * count))
    demand(case, new_request("gpus", add_class(case), count=case.pick(1, 2, 3)))


SCENARIOS = (
    partitions,
    partitions_together,
    devices_across_nodes,
    consumable_capacity,
    shares_of_one_device,
    capacity_of_whole_devices,
    distinct_attribute,
    device_taints,
    taint_rules,
    extended_resources,
    binding_conditions,
)
