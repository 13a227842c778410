"""Puts the objects of one case into the API server, and takes them out again."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus

from testcluster.api_client import ApiClient, ApiError
from testcluster.manifests import Json

# Admission reads the first kinds while later ones are created; the last kinds refer to earlier objects by uid.
KIND_ORDER = {
    "Namespace": -2,
    "PriorityClass": -1,
    "RuntimeClass": -1,
    "Pod": 1,
    "PersistentVolumeClaim": 2,
    "ResourceClaim": 2,
    "PersistentVolume": 3,
}
SERVER_SET = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "deletionTimestamp")
TERMINATION_SECONDS = 3600
ADMISSION_LAG_SECONDS = 3


@contextmanager
def loaded(api: ApiClient, manifests: Sequence[Json]) -> Iterator[list[Json]]:
    """Creates `manifests` and yields them as the server holds them.

    A manifest's `status` is written too, and one with a `deletionTimestamp` is left terminating.
    """
    ordered = sorted([*_implied_namespaces(manifests), *manifests], key=lambda item: KIND_ORDER.get(item["kind"], 0))
    stored: list[Json] = []
    try:
        for manifest in ordered:
            prepared = _for_creation(manifest, stored)
            stored.append(_create(api, prepared))
            if manifest.get("status") and manifest["kind"] not in ("Node", "Namespace"):
                stored[-1] = api.patch_status(manifest, prepared["status"])
            if manifest["metadata"].get("deletionTimestamp"):
                api.delete(manifest, TERMINATION_SECONDS)
                stored[-1] = api.get(manifest)
        yield stored
    finally:
        for item in reversed(stored):
            _remove(api, item)


def _implied_namespaces(manifests: Sequence[Json]) -> list[Json]:
    used = {"default"} | {item["metadata"].get("namespace", "default") for item in manifests}
    listed = {item["metadata"]["name"] for item in manifests if item["kind"] == "Namespace"}
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in sorted(used - listed)]


def _for_creation(manifest: Json, stored: Sequence[Json]) -> Json:
    """A copy without server-set fields, whose references carry the uids that the server gave out."""
    manifest = copy.deepcopy(manifest)
    metadata = manifest["metadata"]
    if manifest["kind"] == "Pod" and "uid" in metadata:
        _unmerge_label_keys(manifest["spec"])
    for field in SERVER_SET:
        metadata.pop(field, None)
    references = list(metadata.get("ownerReferences", []))
    if claim := manifest.get("spec", {}).get("claimRef"):
        references.append(claim)
    references += [user for user in manifest.get("status", {}).get("reservedFor", []) if user["resource"] == "pods"]
    for reference in references:
        kind = "Pod" if "resource" in reference else reference.get("kind")
        namespace = reference.get("namespace", metadata.get("namespace", "default"))
        for target in stored:
            identity = (target["kind"], target["metadata"].get("namespace"), target["metadata"]["name"])
            if identity == (kind, namespace, reference["name"]):
                reference["uid"] = target["metadata"]["uid"]
    return manifest


def _unmerge_label_keys(value: object) -> None:
    """The server merges label keys into the selector beside them, and refuses a pod where that is already done."""
    if isinstance(value, dict):
        keys = [*value.get("matchLabelKeys", []), *value.get("mismatchLabelKeys", [])]
        if keys and (expressions := value.get("labelSelector", {}).get("matchExpressions")):
            expressions[:] = [expression for expression in expressions if expression["key"] not in keys]
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            _unmerge_label_keys(child)


def _create(api: ApiClient, manifest: Json) -> Json:
    deadline = time.monotonic() + ADMISSION_LAG_SECONDS
    while True:
        try:
            return api.create(manifest)
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT and manifest["kind"] == "Namespace":
                return _set_labels(api, manifest, manifest["metadata"].get("labels", {}))
            # Admission looks up priority classes in a cache that trails the writes.
            if error.status != HTTPStatus.FORBIDDEN or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _remove(api: ApiClient, item: Json) -> None:
    if item["kind"] == "Namespace":
        # Only a controller can finish deleting a namespace. An empty one sways no decision, so it stays for reuse.
        _set_labels(api, item, dict.fromkeys(item["metadata"]["labels"]))
        return
    try:
        if item["kind"] == "ResourceClaim":
            # It may have gained a finalizer. A patch would respell opaque parameters, which counts as changing them.
            claim = api.get(item)
            api.request("PUT", api.path_of(item), {**claim, "metadata": claim["metadata"] | {"finalizers": []}})
        elif item["metadata"].get("finalizers"):
            api.request("PATCH", api.path_of(item), {"metadata": {"finalizers": None}})
        api.delete(item)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


def _set_labels(api: ApiClient, item: Json, labels: Json) -> Json:
    return api.request("PATCH", api.path_of(item), {"metadata": {"labels": labels}})
