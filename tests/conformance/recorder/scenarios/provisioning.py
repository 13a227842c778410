"""VolumeBinding with several claims, and with the less common ways to write volumes, classes and capacities."""

from __future__ import annotations

from testcluster.manifests import (
    HOSTNAME,
    INSTANCE_TYPE,
    ZONE,
    Json,
    append,
    expression,
    labels_of,
    manifest,
    name_of,
    terminate,
)

from .case import Case
from .storage import API, DRIVER, NO_PROVISIONER, bound_claim, claim, claim_reference, mount, storage_class, volume
from .volumes import local_volume, usable_zones, zonal_class

BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


def _any_affinity(case: Case) -> Json:
    def requirement() -> Json:
        return case.pick(
            expression(ZONE, "In", *case.some(case.zones, 1, 2)),
            expression(ZONE, "NotIn", case.pick(*case.zones)),
            expression(HOSTNAME, "In", *map(name_of, case.some_nodes(0.4))),
            expression(HOSTNAME, "NotIn", *map(name_of, case.some_nodes(0.4))),
            expression("rack", "Exists"),
            expression("rack", "DoesNotExist"),
            expression("rack", case.pick("Gt", "Lt"), "2"),
        )

    terms = [{"matchExpressions": [requirement() for _ in range(case.pick(1, 2))]} for _ in range(case.pick(1, 1, 2))]
    if case.chance(0.2):
        terms[0]["matchFields"] = [expression("metadata.name", "In", name_of(case.rng.choice(case.nodes)))]
    return {"required": {"nodeSelectorTerms": terms}}


def _add_racks(case: Case) -> None:
    for node in case.some_nodes(0.7):
        labels_of(node)["rack"] = str(case.pick(1, 2, 3, 4))


def _capacity(case: Case, class_name: str, size: str, **fields: Json) -> None:
    name = case.fresh_name("capacity")
    case.add(manifest(API, "CSIStorageCapacity", name, "default", storageClassName=class_name, capacity=size, **fields))


def bound_with_any_affinity(case: Case) -> None:
    _add_racks(case)
    for _ in range(3 if case.tight else case.pick(1, 2)):
        mount(case.pod, bound_claim(case, nodeAffinity=_any_affinity(case))[0])


def static_with_any_affinity(case: Case) -> None:
    _add_racks(case)
    class_name = storage_class(case, NO_PROVISIONER)
    for size in case.rng.sample(range(5, 40), 5):
        volume(case, class_name, f"{size}Gi", nodeAffinity=_any_affinity(case))
    for size in case.rng.sample(range(5, 25), 3 if case.tight else 2):
        mount(case.pod, claim(case, class_name, f"{size}Gi"))


def claims_of_several_classes(case: Case) -> None:
    static = storage_class(case, NO_PROVISIONER)
    dynamic = zonal_class(case, usable_zones(case))
    for node in case.nodes:
        for _ in range(case.pick(1, 2, 3)):
            local_volume(case, case.pick(static, static, dynamic), node, case.pick(5, 20, 50))
    for size in case.some(("3Gi", "10Gi", "15Gi", "40Gi"), 2, 3):
        mount(case.pod, claim(case, case.pick(static, dynamic), size))


def class_annotations(case: Case) -> None:
    """The beta annotation outranks `storageClassName`, on claims and on volumes."""
    wanted = storage_class(case, NO_PROVISIONER)
    other = storage_class(case, NO_PROVISIONER)
    for node in case.nodes:
        pv = local_volume(case, case.pick(wanted, other), node, 20)
        if case.chance(0.6):
            pv["metadata"]["annotations"] = {BETA_CLASS: case.pick(wanted, other)}
    pvc = claim(case, wanted)
    if case.rotate(True, False):
        del pvc["spec"]["storageClassName"]
        pvc["metadata"]["annotations"] = {BETA_CLASS: wanted}
    mount(case.pod, pvc)


def unusable_volumes(case: Case) -> None:
    class_name = storage_class(case, NO_PROVISIONER)
    pvc = claim(case, class_name)
    for node in case.nodes:
        pv = local_volume(case, class_name, node, 20)
        flaw = case.pick("deleted", "attributes", "pending", *([] if case.tight else ["none", "none"]))
        if flaw == "deleted":
            pv["metadata"]["finalizers"] = ["kubernetes.io/pv-protection"]
            terminate(pv)
        elif flaw == "attributes":
            del pv["spec"]["local"]
            pv["spec"] |= {"volumeAttributesClassName": "gold", "csi": {"driver": DRIVER, "volumeHandle": name_of(pv)}}
        elif flaw == "pending":
            pv["status"] = {"phase": "Pending"}
    # A volume that is meant for the claim but too small for it is passed over.
    volume(case, class_name, "1Gi", claimRef=claim_reference(pvc))
    mount(case.pod, pvc)


def capacity_topologies(case: Case) -> None:
    _add_racks(case)
    case.add(manifest(API, "CSIDriver", DRIVER, spec={"storageCapacity": True}))
    class_name = zonal_class(case, case.some(case.zones, 1, 3))
    _capacity(case, class_name, "1Ti")
    _capacity(case, storage_class(case), "1Ti", nodeTopology={})
    _capacity(case, class_name, case.pick("5Gi", "25Gi"), nodeTopology={})
    for size in ("20Gi", "30Gi", "60Gi"):
        selector: Json = case.pick(
            {"matchExpressions": [expression("rack", "NotIn", "1", "2")]},
            {"matchExpressions": [expression("rack", "Exists")], "matchLabels": {ZONE: case.pick(*case.zones)}},
            {"matchLabels": {INSTANCE_TYPE: labels_of(case.rng.choice(case.nodes))[INSTANCE_TYPE]}},
        )
        _capacity(case, class_name, size, nodeTopology=selector)
    for size in ["100Gi"] if case.tight else case.some(("10Gi", "30Gi", "50Gi"), 1, 2):
        mount(case.pod, claim(case, class_name, size))


def selected_and_free_claims(case: Case) -> None:
    pvc = claim(case, zonal_class(case, case.some(case.zones, 1, 3)))
    pvc["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": name_of(case.rng.choice(case.nodes))}
    class_name = storage_class(case, NO_PROVISIONER)
    for node in case.some_nodes(0.7):
        local_volume(case, class_name, node, 20)
    _add_racks(case)
    for item in (claim(case, class_name), pvc, bound_claim(case, nodeAffinity=_any_affinity(case))[0]):
        mount(case.pod, item)


def one_claim_twice(case: Case) -> None:
    class_name = storage_class(case, NO_PROVISIONER)
    for node in case.nodes:
        for _ in range(case.pick(0, 1, 2)):
            local_volume(case, class_name, node, 20)
    pvc = claim(case, class_name)
    mount(case.pod, pvc)
    append(case.pod["spec"], "volumes", {"name": "again", "persistentVolumeClaim": {"claimName": name_of(pvc)}})


SCENARIOS = (
    bound_with_any_affinity,
    static_with_any_affinity,
    claims_of_several_classes,
    class_annotations,
    unusable_volumes,
    capacity_topologies,
    selected_and_free_claims,
    one_claim_twice,
)
