"""Claims and volumes, in the states that the volume controllers would leave them in."""

from __future__ import annotations

from benchmarks.manifests import pod
from testcluster.manifests import Json, manifest, reachable_from

API = "storage.k8s.io/v1"


def storage_class(name: str, provisioner: str, **fields: object) -> Json:
    spec = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    return manifest(API, "StorageClass", name) | spec


def claim(name: str, class_name: str, size: str = "10Gi") -> Json:
    resources = {"requests": {"storage": size}}
    spec = {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"], "resources": resources}
    return manifest("v1", "PersistentVolumeClaim", name, "default", spec=spec)


def volume_spec(class_name: str, key: str, value: str, size: str = "10Gi") -> Json:
    """The spec of a volume that only nodes with the label `key=value` reach. The caller adds its source."""
    spec = {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}
    return {**spec, "nodeAffinity": reachable_from(key, value)}


def csi_source(driver: str, handle: str) -> Json:
    return {"csi": {"driver": driver, "volumeHandle": handle}}


def bound(claim_name: str, volume_name: str, spec: Json) -> tuple[Json, Json]:
    """A claim, and the volume with `spec` that the claim is bound to."""
    bound_claim = claim(claim_name, spec["storageClassName"], spec["capacity"]["storage"])
    bound_claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    bound_claim["spec"]["volumeName"] = volume_name
    bound_claim["status"] = {"phase": "Bound"}
    spec = spec | {"claimRef": {"namespace": "default", "name": claim_name}}
    return bound_claim, manifest("v1", "PersistentVolume", volume_name, spec=spec, status={"phase": "Bound"})


def csi_node(node: str, driver: str) -> Json:
    drivers = [{"name": driver, "nodeID": node, "allocatable": {"count": 25}}]
    return manifest(API, "CSINode", node, spec={"drivers": drivers})


def attachment(name: str, volume_name: str, node: str, driver: str) -> Json:
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return manifest(API, "VolumeAttachment", name, spec=spec)


def mount(claim_name: str) -> list[Json]:
    """The `volumes` of a pod with one claim."""
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]


def pod_with_claim(name: str, **spec: object) -> Json:
    """A pod that mounts the claim of its own name."""
    return pod(name, "db", "100m", volumes=mount(name), **spec)
