"""Storage objects, in the states that the volume controllers would leave them in."""

from __future__ import annotations

from typing import Any

from testcluster.manifests import Json, append, manifest, name_of

from .case import Case

API = "storage.k8s.io/v1"
DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def storage_class(case: Case, provisioner: str = DRIVER, mode: str = "WaitForFirstConsumer", **fields: Any) -> str:
    name = case.fresh_name("class")
    case.add(manifest(API, "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields))
    return name


def claim(case: Case, class_name: str, size: str = "10Gi", access: str = "ReadWriteOnce", **fields: Any) -> Json:
    spec = {"storageClassName": class_name, "accessModes": [access], "resources": {"requests": {"storage": size}}}
    return case.add(manifest("v1", "PersistentVolumeClaim", case.fresh_name("claim"), "default", spec=spec | fields))


def volume(case: Case, class_name: str, size: str = "10Gi", access: str = "ReadWriteOnce", **fields: Any) -> Json:
    name = case.fresh_name("volume")
    source = {} if "local" in fields else {"csi": {"driver": DRIVER, "volumeHandle": name}}
    spec = {"storageClassName": class_name, "accessModes": [access], "capacity": {"storage": size}, **source}
    return case.add(manifest("v1", "PersistentVolume", name, spec=spec | fields, status={"phase": "Available"}))


def bound_claim(case: Case, access: str = "ReadWriteOnce", **volume_fields: Any) -> tuple[Json, Json]:
    """A claim and the volume that it is bound to."""
    pv = volume(case, "", access=access, **volume_fields)
    pvc = claim(case, "", access=access, volumeName=name_of(pv))
    pvc["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    pvc["status"] = pv["status"] = {"phase": "Bound"}
    pv["spec"]["claimRef"] = claim_reference(pvc)
    return pvc, pv


def claim_reference(pvc: Json) -> Json:
    return {"kind": "PersistentVolumeClaim", "namespace": "default", "name": name_of(pvc)}


def mount(pod: Json, pvc: Json) -> None:
    append(pod["spec"], "volumes", {"name": name_of(pvc), "persistentVolumeClaim": {"claimName": name_of(pvc)}})


def limit_attachments(case: Case, node: Json, count: int | None) -> None:
    driver = {"name": DRIVER, "nodeID": name_of(node), **({} if count is None else {"allocatable": {"count": count}})}
    case.add(manifest(API, "CSINode", name_of(node), spec={"drivers": [driver]}))
