"""VolumeBinding, VolumeZone, VolumeRestrictions and NodeVolumeLimits."""

from __future__ import annotations

from collections.abc import Sequence

from testcluster.manifests import (
    HOSTNAME,
    ZONE,
    Json,
    append,
    labels_of,
    manifest,
    matching,
    name_of,
    owner_reference,
    reachable_from,
    terminate,
)

from .case import Case
from .storage import (
    API,
    DRIVER,
    NO_PROVISIONER,
    bound_claim,
    claim,
    claim_reference,
    limit_attachments,
    mount,
    storage_class,
    volume,
)


def usable_zones(case: Case) -> list[str]:
    """Some zones for a volume to live in. In a tight case their nodes are of no use to the pod."""
    case.add_load(0.3)
    zones = case.some(case.zones, 1, len(case.zones) - 1)
    for zone in zones if case.tight else ():
        for node in case.nodes_in(zone):
            case.block(node)
    return zones


def zonal_class(case: Case, zones: Sequence[str]) -> str:
    return storage_class(case, allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}])


def local_volume(case: Case, class_name: str, node: Json, gibibytes: int) -> Json:
    # No two are the same size, as the choice between equals is left to map order.
    size = f"{gibibytes * 1024 + len(case.objects)}Mi"
    return volume(
        case, class_name, size, local={"path": "/mnt/disk"}, nodeAffinity=reachable_from(HOSTNAME, name_of(node))
    )


def bound_zonal(case: Case) -> None:
    mount(case.pod, bound_claim(case, nodeAffinity=reachable_from(ZONE, *usable_zones(case)))[0])
    if case.chance(0.5):
        mount(case.pod, bound_claim(case)[0])


def bound_local(case: Case) -> None:
    node = case.rng.choice(case.nodes)
    mount(
        case.pod,
        bound_claim(case, local={"path": "/mnt/disk"}, nodeAffinity=reachable_from(HOSTNAME, name_of(node)))[0],
    )
    if case.tight:
        case.block(node)


def zone_labels(case: Case) -> None:
    pvc, pv = bound_claim(case)
    labels_of(pv)[case.pick(ZONE, "failure-domain.beta.kubernetes.io/zone")] = "__".join(usable_zones(case))
    mount(case.pod, pvc)
    if not case.tight:
        labels_of(case.rng.choice(case.nodes)).pop(ZONE, None)


def allowed_topologies(case: Case) -> None:
    mount(case.pod, claim(case, zonal_class(case, usable_zones(case))))


def bound_and_unbound(case: Case) -> None:
    case.add_load(0.3)
    mount(case.pod, bound_claim(case, nodeAffinity=reachable_from(ZONE, case.zones[0]))[0])
    mount(case.pod, claim(case, zonal_class(case, case.zones[1:2] if case.tight else case.zones[:2])))


def static_local(case: Case) -> None:
    class_name = storage_class(case, NO_PROVISIONER)
    for node in case.some_nodes(0.8):
        for _ in range(case.pick(1, 2, 2)):
            local_volume(case, class_name, node, case.pick(5, 20, 50, 100))
    for size in ["200Gi"] if case.tight else case.some(("4Gi", "10Gi", "20Gi"), 1, 2):
        mount(case.pod, claim(case, class_name, size))


def static_mismatches(case: Case) -> None:
    class_name = storage_class(case, NO_PROVISIONER)
    flaws: tuple[Json, ...] = (
        {"spec": {"accessModes": ["ReadOnlyMany"]}},
        {"spec": {"volumeMode": "Block"}},
        {"spec": {"storageClassName": "other"}},
        {"spec": {"claimRef": {"namespace": "default", "name": "someone-else"}}},
        {"status": {"phase": "Released"}},
        {"metadata": {"labels": {"speed": "slow"}}},
    )
    sound = [] if case.tight else case.some_nodes(0.4)
    for node in case.nodes:
        pv = local_volume(case, class_name, node, 20)
        labels_of(pv)["speed"] = "fast"
        for section, fields in ({} if node in sound else case.pick(*flaws)).items():
            pv[section].update(fields)
    mount(case.pod, claim(case, class_name, selector=matching(speed="fast")))


def reserved_volume(case: Case) -> None:
    """A volume that names the claim is the only one that it can have."""
    class_name = storage_class(case, NO_PROVISIONER)
    pvc = claim(case, class_name)
    volume(case, class_name, "11Gi")
    volume(
        case, class_name, "20Gi", nodeAffinity=reachable_from(ZONE, *usable_zones(case)), claimRef=claim_reference(pvc)
    )
    mount(case.pod, pvc)


def static_or_provisioned(case: Case) -> None:
    class_name = zonal_class(case, usable_zones(case))
    for node in case.some_nodes(0.4):
        local_volume(case, class_name, node, 5 if case.tight else case.pick(5, 20, 20))
    mount(case.pod, claim(case, class_name))


def storage_capacity(case: Case) -> None:
    case.add_load(0.3)
    case.add(manifest(API, "CSIDriver", DRIVER, spec={"storageCapacity": case.tight or case.chance(0.85)}))
    class_name = storage_class(case)
    key = case.pick(ZONE, HOSTNAME)
    for value in sorted({labels_of(node)[key] for node in case.some_nodes(0.8) if key in labels_of(node)}):
        room = case.pick(
            {"capacity": "20Gi"},
            {"capacity": "50Gi"},
            {"capacity": "1Ti"},
            {"capacity": "1Ti", "maximumVolumeSize": "30Gi"},
            {"maximumVolumeSize": "100Gi"},
        )
        fields = {"storageClassName": class_name, "nodeTopology": {"matchLabels": {key: value}}, **room}
        case.add(manifest(API, "CSIStorageCapacity", case.fresh_name("capacity"), "default", **fields))
    for _ in range(case.pick(1, 2)):
        mount(case.pod, claim(case, class_name, "2Ti" if case.tight else "50Gi"))


def selected_node(case: Case) -> None:
    pvc = claim(case, storage_class(case))
    node = case.rng.choice(case.nodes)
    pvc["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": name_of(node)}
    mount(case.pod, pvc)
    if case.tight:
        case.block(node)


def attachment_limits(case: Case) -> None:
    mount(case.pod, bound_claim(case)[0])
    mount(case.pod, claim(case, storage_class(case)))
    for node in case.some_nodes(1 if case.tight else 0.8):
        limit_attachments(case, node, case.pick(1, 2) if case.tight else case.pick(1, 2, 2, 3, None))
        if case.tight or case.chance(0.6):
            mount(case.place(node, "database"), bound_claim(case)[0])


def shared_attachments(case: Case) -> None:
    """A volume that a node already has counts once; one still attached without a pod counts too."""
    shared, _ = bound_claim(case, "ReadWriteMany")
    mount(case.pod, shared)
    for node in case.nodes if case.tight else case.some(case.nodes, 4, 8):
        limit_attachments(case, node, 1)
        if not case.tight and case.chance(0.5):
            mount(case.place(node, "reader"), shared)
        elif case.tight or case.chance(0.7):
            source = {"persistentVolumeName": name_of(volume(case, ""))}
            spec = {"attacher": DRIVER, "nodeName": name_of(node), "source": source}
            case.add(manifest(API, "VolumeAttachment", case.fresh_name("attachment"), spec=spec))


def read_write_once_pod(case: Case) -> None:
    case.add_load(0.3)
    pvc, _ = bound_claim(case, "ReadWriteOncePod")
    mount(case.pod, pvc)
    # In another namespace the same name is another claim.
    mount(case.place(case.rng.choice(case.nodes), "writer", namespace=case.rotate("default", "staging")), pvc)


def inline_disks(case: Case) -> None:
    def attach(pod: Json, target: str, read_only: bool) -> None:
        disk = {
            "targetPortal": "192.0.2.1",
            "iqn": f"iqn.2025-01.com.example:{target}",
            "lun": 0,
            "readOnly": read_only,
        }
        append(pod["spec"], "volumes", {"name": "disk", "iscsi": disk})

    attach(case.pod, "orders", not case.tight and case.chance(0.6))
    for node in case.some_nodes(1 if case.tight else 0.7):
        attach(
            case.place(node, "legacy"),
            "orders" if case.tight else case.pick("orders", "orders", "logs"),
            case.chance(0.5),
        )


def _ephemeral_claim(case: Case) -> Json:
    """The claim behind an ephemeral volume of the pending pod, as yet without an owner."""
    pvc = claim(case, zonal_class(case, usable_zones(case)))
    pvc["metadata"]["name"] = f"{name_of(case.pod)}-scratch"
    append(
        case.pod["spec"], "volumes", {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": pvc["spec"]}}}
    )
    return pvc


def ephemeral_volume(case: Case) -> None:
    _ephemeral_claim(case)["metadata"]["ownerReferences"] = [owner_reference(case.pod)]


def ephemeral_claim_unusable(case: Case) -> None:
    pvc = _ephemeral_claim(case)
    if case.rotate("missing", "not owned") == "missing":
        case.objects.remove(pvc)


def missing_object(case: Case) -> None:
    pvc, pv = bound_claim(case)
    mount(case.pod, pvc)
    case.objects.remove(case.rotate(pvc, pv))


def unbound_immediate(case: Case) -> None:
    flaw = case.rotate("no class", "immediate", "binding incomplete")
    class_name = storage_class(case, mode="Immediate" if flaw == "immediate" else "WaitForFirstConsumer")
    pvc = claim(case, "absent" if flaw == "no class" else class_name)
    if flaw == "binding incomplete":
        pvc["spec"]["volumeName"] = name_of(volume(case, class_name))
    mount(case.pod, pvc)


def dying_claim(case: Case) -> None:
    pvc, _ = bound_claim(case)
    mount(case.pod, pvc)
    if case.rotate("lost", "deleted") == "lost":
        pvc["status"] = {"phase": "Lost"}
    else:
        pvc["metadata"]["finalizers"] = ["kubernetes.io/pvc-protection"]
        terminate(pvc)


SCENARIOS = (
    bound_zonal,
    bound_local,
    zone_labels,
    allowed_topologies,
    bound_and_unbound,
    static_local,
    static_mismatches,
    reserved_volume,
    selected_node,
    static_or_provisioned,
    storage_capacity,
    attachment_limits,
    shared_attachments,
    read_write_once_pod,
    inline_disks,
    ephemeral_volume,
    ephemeral_claim_unusable,
    missing_object,
    unbound_immediate,
    dying_claim,
)
