"""Records what kube-scheduler decides about one pending pod, as one line of the conformance corpus.

The pod in question is the last one without a node. Any other such pod must have a `status.nominatedNodeName`.
kube-scheduler would try those first and so change the cluster, unless they are gated; but it takes note of a gated
pod's nomination only from an update. So in such a case all pending pods start with a gate, the others are nominated
once the scheduler has seen them, and then the one pod is let through. The recording shows no gates.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from recorder import device_decisions
from recorder.cluster_state import loaded
from recorder.scheduler_log import SchedulerLog
from testcluster.api_client import ApiClient
from testcluster.control_plane import ControlPlane, control_plane, running
from testcluster.manifests import Json

# The messages of kube-scheduler's log that facts are read from. Their wording may change between versions.
VOLUME_CACHED = "Adding object to assume cache"
POD_QUEUED = "Add event for unscheduled pod"
ATTEMPT_STARTED = "Attempting to schedule pod"
PLUGIN_SCORED = "Plugin scored node for pod"
NODE_SCORED = "Calculated node's final score for pod"
VOLUMES_RESERVED = "AssumePodVolumes"
BIND_STARTED = "Attempting to bind pod to node"
ATTEMPT_FAILED = "Updating pod condition and nominated node name"
VICTIM_CONSIDERED = "Pod is a potential preemption victim on node"
TARGET_CHOSEN = "the target node for the preemption is determined"
VICTIM_SKIPPED = "Victim Pod is already deleted, skipping the API call for it"
VICTIM_DELETED = "Preemptor Pod preempted victim Pod"
PREEMPTION_FINISHED = "Async Preemption finished completely"

# Log level 10 is set only for some modules, since elsewhere it dumps every HTTP body.
LOG_FLAGS = (
    "-v=2",
    "--vmodule=schedule_one=10,assume_cache=10,binder=4,default_binder=3,eventhandlers=3,default_preemption=5,"
    + device_decisions.LOG_MODULES,
)
GATE = {"name": "wasched.io/recording"}
ATTEMPTS = 3


class StaleCache(RuntimeError):
    """kube-scheduler began before it had seen every volume and claim."""


def recording_plane(device_gates: bool = False) -> AbstractContextManager[ControlPlane]:
    """A control plane without a watch cache, so that a starting scheduler lists the latest state."""
    return control_plane(["--watch-cache=false", *(device_decisions.APISERVER_FLAGS if device_gates else ())])


def record(
    plane: ControlPlane, name: str, manifests: Sequence[Json], config: Json | None, device_gates: bool = False
) -> Json:
    """Loads `manifests`, runs a fresh kube-scheduler for one attempt, and leaves the cluster empty again."""
    flags = [device_decisions.GATES_FLAG] if device_gates else []
    for _ in range(ATTEMPTS - 1):
        try:
            return _record_once(plane, name, manifests, config, flags)
        except StaleCache:
            continue
    return _record_once(plane, name, manifests, config, flags)


def _record_once(
    plane: ControlPlane, name: str, manifests: Sequence[Json], config: Json | None, flags: Sequence[str]
) -> Json:
    *others, _ = _pending_pods(manifests)
    has_devices = device_decisions.has_devices(manifests)
    with loaded(plane.api, _staged(manifests)) as objects:
        *held, pod = _pending_pods(objects)
        with _scheduler(plane, config, flags) as log:
            if has_devices and not device_decisions.has_cached_claims(log, objects):
                raise StaleCache("kube-scheduler began before it had seen every resource claim")
            if held or has_devices:
                _release(plane.api, log, pod, list(zip(held, map(_nomination, others), strict=True)))
            if has_devices:
                device_decisions.wake_held_pods(plane.api)
            found = _decision(plane.api, log, pod, objects)
        if has_devices:
            device_decisions.remove_extended_claims(plane.api, pod)
    blank: Json = {"feasible": [], "scores": None, "totals": None, "best": []}
    return {
        "name": name,
        "config": config,
        "objects": [_without_noise(item) for item in objects],
        "pod": f"{pod['metadata']['namespace']}/{pod['metadata']['name']}",
        "expect": blank | {"message": None, "nominated": None, "victims": None} | found,
    }


@contextmanager
def _scheduler(plane: ControlPlane, config: Json | None, flags: Sequence[str]) -> Iterator[SchedulerLog]:
    config = config or {}
    profiles = [profile | {"percentageOfNodesToScore": 100} for profile in config.get("profiles") or [{}]]
    connection = {"kubeconfig": plane.scheduler_kubeconfig}
    command = plane.kube_scheduler(config | {"clientConnection": connection, "profiles": profiles})
    log_file = plane.directory / "kube-scheduler.log"
    with running([*command, *LOG_FLAGS, *flags], log_file) as process, log_file.open("rb") as stream:
        yield SchedulerLog(stream, process)


def _pending_pods(objects: Sequence[Json]) -> list[Json]:
    pending = [item for item in objects if item["kind"] == "Pod" and not item["spec"].get("nodeName")]
    if not pending:
        raise ValueError("a case needs a pod without a nodeName")
    return pending


def _nomination(pod: Json) -> str:
    return str(pod.get("status", {}).get("nominatedNodeName", ""))


def _staged(manifests: Sequence[Json]) -> list[Json]:
    """The manifests as they are before kube-scheduler starts."""
    *others, pod = _pending_pods(manifests)
    if not all(map(_nomination, others)):
        raise ValueError("every pod without a nodeName but the last needs a status.nominatedNodeName")
    gates = {"schedulingGates": [GATE]} if others or device_decisions.has_devices(manifests) else {}

    def stage(item: Json) -> Json:
        if item is not pod and item not in others:
            return item
        # A status copied from a live cluster may already hold the verdict, and would then not be written again.
        kept = ("nominatedNodeName", "resourceClaimStatuses") if item is pod else ()
        status = {field: value for field, value in item.get("status", {}).items() if field in kept}
        return {**item, "spec": item["spec"] | gates, "status": status}

    return [stage(item) for item in manifests]


def _release(api: ApiClient, log: SchedulerLog, pod: Json, nominations: Sequence[tuple[Json, str]]) -> None:
    """Nominates the held pods, then lets `pod` through. One watch brings the scheduler these changes, in order."""
    while len(log.fields_of(POD_QUEUED)) <= len(nominations):
        log.read_until(POD_QUEUED)
    for held, node in nominations:
        api.patch_status(held, {"nominatedNodeName": node})
        held["status"]["nominatedNodeName"] = node
    api.request("PATCH", api.path_of(pod), {"spec": {"schedulingGates": None}})
    for item in [pod, *(held for held, _ in nominations)]:
        del item["spec"]["schedulingGates"], item["status"]["conditions"]


def _decision(api: ApiClient, log: SchedulerLog, pod: Json, objects: Sequence[Json]) -> Json:
    while (entry := log.read_until(ATTEMPT_STARTED, device_decisions.KEPT_FROM_QUEUE)).message != ATTEMPT_STARTED:
        if entry.fields["plugin"] == "DynamicResources":
            return {"held": entry.fields["status"].replace('\\"', '"')}
    _check_volume_caches(log, objects)
    # No binding starts while a device waits for its conditions.
    allocated = [device_decisions.CLAIM_WRITTEN] if device_decisions.has_binding_conditions(objects) else []
    outcome = log.read_until(VOLUMES_RESERVED, BIND_STARTED, ATTEMPT_FAILED, *allocated)
    if outcome.message == ATTEMPT_FAILED:
        return _failure(api, log, pod)
    node = device_decisions.node_of_claims(api, pod) if outcome.message in allocated else outcome.fields["node"]
    found = _success(log, node)
    if pod["spec"].get("resourceClaims"):
        found["devices"] = {"node": node, "claims": device_decisions.allocated_devices(api, pod)}
    return found


def _check_volume_caches(log: SchedulerLog, objects: Sequence[Json]) -> None:
    """kube-scheduler waits for its other caches before the first attempt, but not for those of VolumeBinding."""
    profiles = log.fields_of("the scheduler starts to work with those plugins")
    if any('"VolumeBinding"' in profile["Plugins"] for profile in profiles):
        volumes = sum(item["kind"] in ("PersistentVolume", "PersistentVolumeClaim") for item in objects)
        cached = sum(fields["description"].startswith("v1.PersistentVolume") for fields in log.fields_of(VOLUME_CACHED))
        if cached < volumes:
            raise StaleCache(f"kube-scheduler began with {cached} of {volumes} volumes and claims cached")


def _success(log: SchedulerLog, chosen: str) -> Json:
    totals = dict(sorted((fields["node"], int(fields["score"])) for fields in log.fields_of(NODE_SCORED)))
    if not totals:  # A lone feasible node is not scored.
        return {"feasible": [chosen], "best": [chosen]}
    scores: dict[str, dict[str, int]] = {node: {} for node in totals}
    for fields in log.fields_of(PLUGIN_SCORED):
        scores[fields["node"]][fields["plugin"]] = int(fields["score"])
    best = [node for node, total in totals.items() if total == max(totals.values())]
    return {"feasible": list(totals), "scores": scores, "totals": totals, "best": best}


def _failure(api: ApiClient, log: SchedulerLog, pod: Json) -> Json:
    condition = _first_verdict(api, pod)
    if condition["reason"] != "Unschedulable" and not condition["message"].startswith(device_decisions.FILTER_ERROR):
        raise RuntimeError(f"kube-scheduler gave no decision: {condition['reason']}: {condition['message']}")
    if not (targets := log.fields_of(TARGET_CHOSEN)):
        return {"message": condition["message"]}
    node = targets[0]["node"]
    # Some versions leave victims alone that are already terminating, and if all are, start no deletion.
    chosen = sum(fields["node"] == node for fields in log.fields_of(VICTIM_CONSIDERED))
    if chosen > len(log.fields_of(VICTIM_SKIPPED)) and not log.fields_of(PREEMPTION_FINISHED):
        log.read_until(PREEMPTION_FINISHED)
    victims = sorted(fields["victim"] for fields in log.fields_of(VICTIM_DELETED) + log.fields_of(VICTIM_SKIPPED))
    return {"message": condition["message"], "nominated": node, "victims": victims}


def _first_verdict(api: ApiClient, pod: Json) -> Json:
    """The pod's PodScheduled condition after the first attempt, which later attempts overwrite."""
    metadata = pod["metadata"]
    query = f"resourceVersion={metadata['resourceVersion']}&fieldSelector=metadata.name={metadata['name']}"
    for event in api.watch(api.collection_of(pod), query):
        conditions: list[Json] = event["object"]["status"].get("conditions", [])
        for condition in conditions:
            if condition["type"] == "PodScheduled" and condition["reason"] != "SchedulingGated":
                return condition
    raise RuntimeError("the watch ended before the pod had a PodScheduled condition")


def _without_noise(item: Json) -> Json:
    metadata = {
        key: value for key, value in item["metadata"].items() if key not in ("managedFields", "resourceVersion")
    }
    return {**item, "metadata": metadata}
