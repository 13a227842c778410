"""DynamicResources: device classes, slices and claims of resource.k8s.io/v1.

kube-scheduler visits pools and slices in map order. So that its choice of devices can be recorded, no request here has
a choice between slices: either its candidates on a node lie in one slice, or it needs them all.
"""

from __future__ import annotations

from collections.abc import Sequence

from testcluster.manifests import (
    ZONE,
    Json,
    append,
    labels_of,
    manifest,
    name_of,
    new_request,
    owner_reference,
    refer_to_claim,
    terminate,
)

from .case import Case
from .device_objects import (
    API,
    ATTRIBUTES,
    FABRIC,
    FPGA,
    GPU,
    IS_LARGE,
    IS_MEDIUM,
    IS_SMALL,
    LARGE,
    LICENCE,
    MEDIUM,
    MEMORY,
    MODELS,
    NIC,
    PCIE_ROOT,
    PROTECTION,
    SMALL,
    SPOT,
    UNGUARDED,
    add_allocated_claim,
    add_claim,
    add_class,
    add_local_slice,
    add_nics,
    add_slice,
    add_zonal_slice,
    deal,
    demand,
    devices_of,
    first_of,
    named_devices,
    new_gpus,
    occupy,
    stagger,
    use,
)
from .preemption import PENDING, prioritize


def _fleet(case: Case) -> list[tuple[Json, Json]]:
    """Nodes with GPUs, and their slices. One has every model and most have a few; one more node has only NICs."""
    bare, richest, *others = stagger(case)
    add_nics(case, bare)
    stock = [(richest, case.some(list(MODELS), len(MODELS), len(MODELS)))]
    stock += [(node, case.rng.choices(list(MODELS), k=case.rng.randint(2, 4))) for node in others]
    return [(node, add_local_slice(case, node, new_gpus(case, models))) for node, models in stock]


def _select(case: Case, *pairs: tuple[str, str]) -> None:
    """Asks a mixed fleet for two GPUs, by one of `pairs` of selectors."""
    _fleet(case)
    first, second = case.rotate(*pairs)
    demand(case, new_request("first", add_class(case), first), new_request("second", add_class(case), second))


def opaque(**parameters: object) -> Json:
    return {"opaque": {"driver": GPU, "parameters": parameters}}


def plain_attributes(case: Case) -> None:
    _select(
        case,
        (f"{ATTRIBUTES}.cores % 12 == 0 && {ATTRIBUTES}.ecc", f"{ATTRIBUTES}.ecc ? false : {ATTRIBUTES}.cores < 96.5"),
        (f"{ATTRIBUTES}.cores >= {case.pick(96, 100, 108)}", f"!{ATTRIBUTES}.ecc"),
        (f"{ATTRIBUTES}.model in ['{MEDIUM}', '{LARGE}']", f"{ATTRIBUTES}['model'] != '{SMALL}' && {ATTRIBUTES}.ecc"),
    )


def string_functions(case: Case) -> None:
    model = f"{ATTRIBUTES}.model"
    _select(
        case,
        (f"int({model}.split('-')[1]) >= 40", f"{model}.contains('ster') || {model}.matches('(?i)^cedar')"),
        (f"{model}.matches('^[a-z]+-[48]0$')", f"{model}.lowerAscii().startsWith('cedar') || {model}.endsWith('16')"),
        (f"{model}.matches('r-[0-9]6')", f"{model}.startsWith('birch') && size({model}) == 8"),
    )


def capacities(case: Case) -> None:
    _select(
        case,
        (f"{MEMORY}.sub(quantity('8Gi')).isGreaterThan(quantity('30Gi'))", f"{MEMORY}.asInteger() < 40000000001"),
        (f"{MEMORY}.compareTo(quantity('40Gi')) >= 0", f"{MEMORY}.isLessThan(quantity('24Gi'))"),
        (f"{MEMORY}.isGreaterThan(quantity('40000M'))", f"{MEMORY} == quantity('16384Mi') || {IS_MEDIUM}"),
    )


def versions(case: Case) -> None:
    firmware = f"{ATTRIBUTES}.firmware"
    _select(
        case,
        (f"{firmware}.isGreaterThan(semver('2.0.0-beta.11'))", f"{firmware}.minor() > 8 && {firmware}.patch() < 4"),
        (f"{firmware}.compareTo(semver('2.0.0')) >= 0", f"{firmware}.isLessThan(semver('1.10.1'))"),
        (f"{firmware}.isGreaterThan(semver('1.9.12')) && {firmware}.major() < 3", f"{firmware} != semver('2.0.0')"),
    )


def optional_attributes(case: Case) -> None:
    """A domain that the device knows nothing of is an empty map, and no error."""
    fabric = f"device.attributes['{FABRIC}']"
    _select(
        case,
        (f"{fabric}.?tier.orValue(0) > 0", f"!has(device.capacity['{FABRIC}'].lanes) && has({ATTRIBUTES}.link)"),
        (f"'link' in {ATTRIBUTES}", f"has({fabric}.tier) && {fabric}.tier >= 1"),
        (f"{ATTRIBUTES}.?link.orValue('none') != 'ring'", f"'{FABRIC}' in device.attributes"),
    )


def bindings_and_macros(case: Case) -> None:
    def bound(body: str) -> str:
        return f"cel.bind(gpu, {ATTRIBUTES}, {body})"

    _select(
        case,
        (bound("[50, 100, 120].filter(least, gpu.cores > least).size() >= 2"), bound("gpu.all(key, key != 'link')")),
        (bound("gpu.ecc && gpu.cores > 100"), bound("['aster', 'Cedar'].exists(line, gpu.model.startsWith(line))")),
        (bound(f"cel.bind(room, {MEMORY}, gpu.ecc && room.isGreaterThan(quantity('30G')))"), bound("gpu.cores < 99")),
    )


def class_selectors(case: Case) -> None:
    """Every selector of the class and of the request must hold. A class's configuration has no effect."""
    _fleet(case)
    special = add_class(case, GPU, f"{ATTRIBUTES}.ecc", config=[opaque(sharing="none")])
    narrower = case.rotate([], [f"{ATTRIBUTES}.cores > 50", f"{ATTRIBUTES}.cores < 120"])
    request = new_request("gpu", special, *narrower, count=case.pick(1, 2))
    demand(case, request, config=[{"requests": ["gpu"], **opaque(clock="boost")}])


def selector_error(case: Case) -> None:
    """One device lacks the attribute, while other nodes would do."""
    odd, *others = stagger(case)
    add_local_slice(case, odd, new_gpus(case, [SMALL, LARGE]))
    for node in others:
        add_local_slice(case, node, new_gpus(case, [LARGE]))
    if case.rotate("class", "request") == "class":
        demand(case, new_request("gpu", add_class(case, GPU, UNGUARDED)))
    else:
        demand(case, new_request("gpu", add_class(case), f"{ATTRIBUTES}.cores > 0", UNGUARDED))


def selector_error_avoided(case: Case) -> None:
    """The devices that lack the attribute are never asked about, or the other operand settles the matter."""
    absorbed = case.rotate(True, False)
    for node, layout in deal(case, ("behind a match", "in use"), ("blocked", "no match")):
        models = {"behind a match": [LARGE, SMALL], "no match": ["birch-40"]}.get(layout, [SMALL, LARGE])
        source = add_local_slice(case, node, new_gpus(case, [MEDIUM, *models] if absorbed else models))
        if layout == "in use":
            occupy(case, node, source, devices_of(source)[:-1])
        elif layout == "blocked":
            case.block(node)
    demand(
        case, new_request("gpu", add_class(case), f"{UNGUARDED} && {ATTRIBUTES}.cores > 60" if absorbed else UNGUARDED)
    )


def exact_count(case: Case) -> None:
    count = case.pick(2, 3, 4)
    for node, free in deal(case, (count, count + 2), (0, count - 1), case.tight):
        busy = case.pick(1, 2, 3)
        source = add_local_slice(case, node, new_gpus(case, [case.pick(*MODELS)] * (free + busy)))
        occupy(case, node, source, case.rng.sample(devices_of(source), busy))
    demand(case, new_request("gpus", add_class(case), count=count))


def all_devices(case: Case) -> None:
    for node, layout in deal(case, ("idle", "other busy"), ("match busy", "no match", "no slice"), case.tight):
        if layout != "no slice":
            matches = [] if layout == "no match" else case.rng.choices((MEDIUM, LARGE), k=case.pick(2, 3, 4))
            source = add_local_slice(case, node, new_gpus(case, [SMALL, *matches]))
            if layout.endswith("busy"):
                occupy(case, node, source, [devices_of(source)[0 if layout == "other busy" else -1]])
    demand(case, new_request("gpus", add_class(case), f"{ATTRIBUTES}.ecc", count=None))


def several_requests(case: Case) -> None:
    """The first request would take the GPU that the last one needs."""
    fitting = (([LARGE, SMALL, MEDIUM], True), ([SMALL, LARGE, SMALL, SMALL], True))
    unfit = (([LARGE, SMALL], True), ([SMALL] * 4, True), ([LARGE] * 3, False))
    for node, (models, networked) in deal(case, fitting, unfit, case.tight):
        add_local_slice(case, node, new_gpus(case, models))
        if networked:
            add_nics(case, node)
    gpu = add_class(case)
    nic = add_class(case, NIC)
    demand(case, new_request("workers", gpu, count=2), new_request("nic", nic), new_request("lead", gpu, IS_LARGE))


def several_claims(case: Case) -> None:
    """Claims are served in the pod's order, and an earlier one gives way to a later. One may ask for nothing."""
    fitting = ([LARGE, MEDIUM, SMALL], [MEDIUM, LARGE, SMALL, LARGE])
    for node, models in deal(case, fitting, ([LARGE, SMALL], [SMALL, MEDIUM, MEDIUM]), case.tight):
        add_local_slice(case, node, new_gpus(case, models))
    demand(case, new_request("gpu", add_class(case)), name="viewer")
    demand(case, new_request("gpu", add_class(case)), name="encoder")
    demand(case, new_request("gpu", add_class(case), IS_LARGE), name="model")
    if case.rotate(True, False):
        demand(case, name="nothing")


def matching_attribute(case: Case) -> None:
    """The group that comes first is too small. A missing value matches nothing, and neither does another type."""
    fitting: Sequence[Sequence[object]] = ((0, 1, 0, 1, 1), (None, 2, 3, 3, 2, 3, 3), ("1", 1, 0, 1, 1))
    unfit: Sequence[Sequence[object]] = ((0, 0, 1, 1), (None, None, None), (1, "1", 1))
    for node, values in deal(case, fitting, unfit, case.tight):
        add_local_slice(case, node, new_gpus(case, [MEDIUM] * len(values), case.pick("numa", f"{GPU}/numa"), values))
    demand(case, new_request("gpus", add_class(case), count=3), constraints=[{"matchAttribute": f"{GPU}/numa"}])


def matching_across_drivers(case: Case) -> None:
    """A GPU and a NIC must share a root. A spare GPU must too, unless the constraint names the other two."""
    roots = dict(zip("abcd", (f"pci0000:{bus:02x}" for bus in case.rng.sample(range(256), 4)), strict=True))
    for node, (gpus, nics) in deal(case, (("abcc", "dcb"), ("abab", "cb"), ("ab", "b")), (("aab", "cd"), ("aa", "-"))):
        add_local_slice(case, node, new_gpus(case, [LARGE] * len(gpus), PCIE_ROOT, [roots[root] for root in gpus]))
        add_nics(case, node, [roots.get(root) for root in nics])
    requests = (
        new_request("gpu", add_class(case)),
        new_request("nic", add_class(case, NIC)),
        new_request("spare", add_class(case)),
    )
    demand(case, *requests, constraints=[{"matchAttribute": PCIE_ROOT, "requests": case.rotate([], ["gpu", "nic"])}])


def first_available(case: Case) -> None:
    """A node with the first choice scores no better. Only that choice uses `All`, which 1.34 mishandles elsewhere."""
    lesser, shunned = case.rotate(([SMALL, MEDIUM, SMALL, MEDIUM], False), ([SMALL, MEDIUM, SMALL, SMALL], True))
    for node, models in deal(case, ([MEDIUM, LARGE, MEDIUM, LARGE], lesser), ([MEDIUM, SMALL],), case.tight):
        add_local_slice(case, node, new_gpus(case, models))
        if shunned and LARGE in models:
            append(node["spec"], "taints", SPOT)
    gpu = add_class(case)
    large = new_request("large", gpu, IS_LARGE, count=case.pick(1, None))
    demand(case, first_of("gpu", large, new_request("pair", gpu, IS_MEDIUM, count=2), new_request("any", gpu, count=3)))


def first_available_revised(case: Case) -> None:
    """The first choice is there, but a later request or a constraint on that choice alone rules it out."""
    fitting = ([LARGE, SMALL, LARGE, SMALL, SMALL], [SMALL, SMALL, LARGE, MEDIUM, LARGE])
    for node, models in deal(case, fitting, ([LARGE, SMALL, LARGE], [MEDIUM, LARGE, MEDIUM])):
        add_local_slice(case, node, new_gpus(case, models, "numa", range(len(models))))
    gpu = add_class(case)
    choices = first_of("gpu", new_request("pair", gpu, IS_LARGE, count=2), new_request("small", gpu, IS_SMALL, count=2))
    if case.rotate("request", "constraint") == "request":
        demand(case, choices, new_request("lead", gpu, IS_LARGE))
    else:
        demand(case, choices, constraints=[{"matchAttribute": f"{GPU}/numa", "requests": ["gpu/pair"]}])


def admin_access(case: Case) -> None:
    """Admin access reaches devices that are in use, and marks none as in use."""
    labels_of(case.add(manifest("v1", "Namespace", "default")))["resource.kubernetes.io/admin-access"] = "true"
    for node, layout in deal(case, ("watched",), ("busy", "no slice")):
        if layout != "no slice":
            source = add_local_slice(case, node, new_gpus(case, [case.pick(*MODELS)] * 3))
            occupy(case, node, source, devices_of(source)[: 2 if layout == "busy" else 1])
            if layout == "watched":
                occupy(case, node, source, devices_of(source), adminAccess=True)
    if case.rotate("user", "administrator") == "user":
        demand(case, new_request("gpus", add_class(case), count=2))
    else:
        demand(case, new_request("monitor", add_class(case), count=case.pick(2, None), adminAccess=True))


def network_pools(case: Case) -> None:
    """Accelerators that a zone shares, and licences that all nodes do."""
    holder, *_ = stagger(case)
    scarce, *others = case.rng.sample(case.zones, len(case.zones))
    for zone in (scarce, *others[:2]):
        source = add_zonal_slice(case, zone, 4)
        occupy(case, case.nodes_in(zone)[0], source, case.rng.sample(devices_of(source), 3 if zone == scarce else 1))
    seats = add_slice(case, LICENCE, named_devices(case, "seat", [{}] * 3), {"allNodes": True}, name="site")
    occupy(case, holder, seats, devices_of(seats)[: 3 if case.tight else 1])
    demand(case, new_request("fpgas", add_class(case, FPGA), count=2), new_request("seat", add_class(case, LICENCE)))


def spanning_slices(case: Case) -> None:
    """A request takes devices from two slices of a pool, or from two pools."""
    for node, (pools, busy) in deal(case, ((1, False), (2, False)), ((1, True), (2, True))):
        gpus = new_gpus(case, [MEDIUM] * 3)
        for index, part in enumerate((gpus[:2], gpus[2:])):
            source = add_local_slice(
                case, node, part, name=f"{name_of(node)}/{index % pools}", resourceSliceCount=2 // pools
            )
        if busy:
            occupy(case, node, source, gpus[2:])
    demand(case, new_request("gpus", add_class(case), count=case.rotate(3, None)))


def incomplete_pools(case: Case) -> None:
    """A pool has fewer slices than it announces. With `All` only one pool does, as the error names any."""
    count = case.rotate(None, 2)
    for index, (node, size) in enumerate(deal(case, (2, 3), (1,))):
        announced = 2 if index == 0 or (count and case.chance(0.6)) else 1
        add_local_slice(case, node, new_gpus(case, [LARGE] * size), resourceSliceCount=announced)
    demand(case, new_request("gpus", add_class(case), count=count))


def old_generations(case: Case) -> None:
    """Among the slices that a node can reach, the newest generation of a pool hides the older ones."""
    for node, layout in deal(case, ("upgraded", "moved away"), ("downgraded", "half published")):
        gpus = new_gpus(case, [LARGE, LARGE, LARGE if layout == "upgraded" else SMALL])
        generation = case.pick(1, 9)
        add_local_slice(case, node, gpus[:2], generation=generation)
        announced = 2 if layout == "half published" else 1
        newer = add_local_slice(case, node, gpus[2:], generation=generation + 1, resourceSliceCount=announced)
        if layout == "moved away":
            newer["spec"]["nodeName"] = "elsewhere"
    demand(case, new_request("gpu", add_class(case), IS_LARGE))


def shared_claim(case: Case) -> None:
    """The pod joins another in a claim, and needs a NIC of its own."""
    host, without_nic, *_ = stagger(case)
    zone = labels_of(host)[ZONE]
    zonal = case.rotate(True, False)
    source = add_zonal_slice(case, zone, 3) if zonal else add_local_slice(case, host, new_gpus(case, [LARGE] * 3))
    use(case.pod, occupy(case, host, source, devices_of(source)[1:]))
    for node in case.nodes:
        if node is not without_nic:
            add_nics(case, node)
    demand(case, new_request("nic", add_class(case, NIC)))
    for node in (case.nodes_in(zone) if zonal else [host]) if case.tight else ():
        case.block(node)


def unreserved_claim(case: Case) -> None:
    """An allocation that no pod uses still ties the pod to its node, and no longer needs its class."""
    node, source = case.rng.choice(_fleet(case))
    use(case.pod, add_allocated_claim(case, source, devices_of(source)[-1:]))
    if case.rotate("class gone", "node blocked") == "class gone":
        case.objects.remove(*case.all_of("DeviceClass"))
    else:
        case.block(node)


def _generated_claim(case: Case) -> Json:
    """The claim that the controller would make for the pending pod from a template, as yet without an owner."""
    _fleet(case)
    claim = add_claim(
        case, new_request("gpus", add_class(case), f"{ATTRIBUTES}.ecc", count=2), name="pending-gpus-x7k2p"
    )
    claim["metadata"]["annotations"] = {"resource.kubernetes.io/pod-claim-name": "gpus"}
    case.add(manifest(API, "ResourceClaimTemplate", "two-gpus", "default", spec={"spec": claim["spec"]}))
    refer_to_claim(case.pod, "gpus", resourceClaimTemplateName="two-gpus")
    case.pod["status"] = {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": name_of(claim)}]}
    return claim


def generated_claim(case: Case) -> None:
    """A status that names no claim says that none is needed."""
    _generated_claim(case)["metadata"]["ownerReferences"] = [owner_reference(case.pod)]
    if case.rotate(True, False):
        refer_to_claim(case.pod, "unneeded", resourceClaimTemplateName="two-gpus")
        append(case.pod["status"], "resourceClaimStatuses", {"name": "unneeded"})


def generated_claim_unusable(case: Case) -> None:
    claim = _generated_claim(case)
    if case.rotate("not made yet", "not owned") == "not made yet":
        case.objects.remove(claim)
        del case.pod["status"]


def claim_unusable(case: Case) -> None:
    _fleet(case)
    claim = demand(case, new_request("gpu", add_class(case)))
    if case.rotate("in another namespace", "deleted") == "deleted":
        claim["metadata"]["finalizers"] = [PROTECTION]
        terminate(claim)
    else:
        claim["metadata"]["namespace"] = "staging"


def missing_class(case: Case) -> None:
    """A missing class counts even in an alternative that would not be needed."""
    _fleet(case)
    absent = new_request("exotic", "absent.example.com")
    demand(case, case.rotate(absent, first_of("gpu", new_request("plain", add_class(case)), absent)))


def taints_and_cpu(case: Case) -> None:
    taint = {"key": "example.com/gpu", "effect": "NoSchedule"}
    for node, layout in deal(case, ("open", "discouraged"), ("blocked", "too few", "both"), case.tight):
        add_local_slice(case, node, new_gpus(case, [case.pick(*MODELS)] * (1 if layout in ("too few", "both") else 3)))
        append(node["spec"], "taints", taint)
        if layout == "discouraged":
            append(node["spec"], "taints", SPOT)
        elif layout in ("blocked", "both"):
            case.block(node)
    append(case.pod["spec"], "tolerations", {**taint, "operator": "Exists"})
    demand(case, new_request("gpus", add_class(case), count=2))


def preemption(case: Case) -> None:
    """Lower pods are evicted for their CPU where devices are free, and never for their devices."""
    prioritize(case, case.pod, PENDING)
    for node, (full, busy) in deal(case, ((True, False),), ((True, True), (False, True)), case.rotate(True, False)):
        source = add_local_slice(case, node, new_gpus(case, [LARGE]))
        if full:
            case.place(node, "hog", {"cpu": node["status"]["allocatable"]["cpu"]})
        if busy:
            occupy(case, node, source, devices_of(source))
    demand(case, new_request("gpu", add_class(case)))


SCENARIOS = (
    plain_attributes,
    string_functions,
    capacities,
    versions,
    optional_attributes,
    bindings_and_macros,
    matching_across_drivers,
    first_available_revised,
    admin_access,
    incomplete_pools,
    class_selectors,
    selector_error,
    selector_error_avoided,
    exact_count,
    all_devices,
    several_requests,
    several_claims,
    matching_attribute,
    first_available,
    network_pools,
    spanning_slices,
    old_generations,
    shared_claim,
    unreserved_claim,
    generated_claim,
    generated_claim_unusable,
    claim_unusable,
    missing_class,
    taints_and_cpu,
    preemption,
)
