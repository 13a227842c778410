"""PodTopologySpread: a pod's own constraints, and the defaults that its Service or controller brings."""

from __future__ import annotations

from typing import Any

from testcluster.manifests import (
    HOSTNAME,
    ZONE,
    Json,
    append,
    expression,
    labels_of,
    manifest,
    matching,
    owner_reference,
    terminate,
)

from .case import Case

HARD = "DoNotSchedule"
SOFT = "ScheduleAnyway"


def _replicas(case: Case, starved: bool = False) -> list[Json]:
    """Scatters siblings of the pending pod. With `starved`, the one zone without any is of no use to it."""
    nodes = case.nodes
    if starved:
        for node in case.nodes_in(case.zones[0]):
            case.block(node)
        nodes = [node for node in nodes if node not in case.nodes_in(case.zones[0])]
    hosts = case.rng.choices(nodes, k=case.rng.randint(3, min(12, len(case.nodes) + 3)))
    if starved:
        hosts += [case.nodes_in(zone)[0] for zone in case.zones[1:] if case.nodes_in(zone)]
    case.add_load(0.2)
    return [case.place(node, "web") for node in hosts]


def _constrain(case: Case, key: str, when: str, **fields: Any) -> None:
    skew = 1 if case.tight and when == HARD else case.pick(1, 1, 2, 3)
    constraint = {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": skew, "labelSelector": matching(app="web")}
    append(case.pod["spec"], "topologySpreadConstraints", constraint | fields)


def _drop_zone_labels(case: Case) -> None:
    for node in case.some_nodes(0.25):
        labels_of(node).pop(ZONE, None)


def _split_revisions(case: Case, pods: list[Json]) -> None:
    labels_of(case.pod)["revision"] = "new"
    for pod in pods:
        labels_of(pod)["revision"] = case.pick("old", "new", "new")


def _controlled_by(case: Case, api_version: str, kind: str, selector: Json) -> None:
    pods = _replicas(case)
    _split_revisions(case, pods)
    template = {
        "metadata": {"labels": dict(labels_of(case.pod))},
        "spec": {"containers": [{"name": "main", "image": "app:1"}]},
    }
    owner = case.add(manifest(api_version, kind, "web", "default", spec={"selector": selector, "template": template}))
    case.pod["metadata"]["ownerReferences"] = [owner_reference(owner)]
    if case.chance(0.5):
        _drop_zone_labels(case)


def _service(case: Case, selector: Json, namespace: str = "default") -> None:
    case.add(
        manifest(
            "v1", "Service", case.fresh_name("service"), namespace, spec={"clusterIP": "None", "selector": selector}
        )
    )


def zones(case: Case) -> None:
    _replicas(case, case.tight)
    _constrain(case, ZONE, HARD)


def hosts_and_zones(case: Case) -> None:
    _replicas(case, case.tight)
    _drop_zone_labels(case)
    _constrain(case, HOSTNAME, HARD)
    _constrain(case, ZONE, HARD)


def min_domains(case: Case) -> None:
    _replicas(case)
    for zone in case.zones:
        case.place(case.nodes_in(zone)[0], "web")
    _constrain(
        case,
        ZONE,
        HARD,
        minDomains=len(case.zones) + (1 if case.tight else case.pick(0, 1)),
        maxSkew=1 if case.tight else 3,
    )


def node_affinity_policy(case: Case) -> None:
    pool = [node for node in case.nodes if node not in case.nodes_in(case.zones[0]) and case.chance(0.85)]
    for node in pool:
        labels_of(node)["tier"] = "front"
    for node in [*pool, *case.some_nodes(0.3)]:
        case.place(node, "web")
    case.pod["spec"].setdefault("nodeSelector", {})["tier"] = "front"
    _constrain(case, ZONE, HARD, nodeAffinityPolicy="Ignore" if case.tight else "Honor", maxSkew=1 if case.tight else 3)
    _constrain(case, ZONE, SOFT, nodeAffinityPolicy=case.rotate("Honor", "Ignore"))


def node_taints_policy(case: Case) -> None:
    tainted = [node for node in case.nodes if node in case.nodes_in(case.zones[0]) or case.chance(0.15)]
    for node in tainted:
        append(node["spec"], "taints", {"key": "reserved", "effect": case.pick("NoSchedule", "NoExecute")})
    for node in [*(node for node in case.nodes if node not in tainted), *case.some_nodes(0.3)]:
        case.place(node, "web")
    _constrain(case, ZONE, HARD, nodeTaintsPolicy="Ignore" if case.tight else "Honor", maxSkew=1 if case.tight else 3)
    _constrain(case, ZONE, SOFT, nodeTaintsPolicy=case.rotate("Honor", "Ignore"))


def match_label_keys(case: Case) -> None:
    _split_revisions(case, _replicas(case, case.tight))
    _constrain(case, ZONE, HARD, matchLabelKeys=["revision", *case.pick([], ["absent"])])
    _constrain(case, HOSTNAME, SOFT, matchLabelKeys=["revision"])


def schedule_anyway(case: Case) -> None:
    _replicas(case, case.tight)
    for key in case.some((ZONE, HOSTNAME), 1, 2):
        _constrain(case, key, SOFT, maxSkew=case.pick(1, 2, 5))


def soft_with_missing_labels(case: Case) -> None:
    _replicas(case)
    _drop_zone_labels(case)
    _constrain(case, ZONE, SOFT)
    _constrain(case, HOSTNAME, SOFT)


def unknown_key(case: Case) -> None:
    _replicas(case)
    for node in [] if case.tight else case.some_nodes(0.7):
        labels_of(node)["rack"] = case.pick("r1", "r2", "")
    _constrain(case, "rack", HARD)


def other_pods_selector(case: Case) -> None:
    """The selector leaves out the pending pod itself."""
    _replicas(case, case.tight)
    labels_of(case.pod)["app"] = "canary"
    selector = {
        "matchExpressions": [case.pick(expression("app", "In", "web", "batch"), expression("app", "NotIn", "canary"))]
    }
    _constrain(case, ZONE, HARD, labelSelector=selector)
    _constrain(case, HOSTNAME, SOFT, labelSelector=selector)


def blank_selector(case: Case) -> None:
    _replicas(case)
    selectors: tuple[Json | None, ...] = case.rotate((None, {}), ({}, None))
    _constrain(case, ZONE, HARD, labelSelector=selectors[0])
    _constrain(case, HOSTNAME, SOFT, labelSelector=selectors[1])


def uncounted_pods(case: Case) -> None:
    """Terminating pods and pods of other namespaces are not counted."""
    _replicas(case, case.tight)
    for node in case.some(case.nodes, 2, 3):
        terminate(case.place(node, "web"))
    for node in case.some(case.nodes, 1, 3):
        case.place(node, "web", namespace="staging")
    _constrain(case, ZONE, HARD)
    _constrain(case, HOSTNAME, SOFT)


def default_by_service(case: Case) -> None:
    _split_revisions(case, _replicas(case))
    _service(case, {"app": "web"})
    _service(case, case.pick({"revision": "new"}, {"app": "batch"}), case.pick("default", "default", "staging"))
    if case.chance(0.5):
        _drop_zone_labels(case)


def default_by_replica_set(case: Case) -> None:
    _controlled_by(case, "apps/v1", "ReplicaSet", matching(app="web", revision="new"))


def default_by_stateful_set(case: Case) -> None:
    _controlled_by(case, "apps/v1", "StatefulSet", {"matchExpressions": [expression("app", "In", "web", "batch")]})
    if case.chance(0.5):
        _service(case, {"revision": "new"})


def default_by_replication_controller(case: Case) -> None:
    _controlled_by(case, "v1", "ReplicationController", {"app": "web"})


def default_overridden(case: Case) -> None:
    """A constraint of the pod's own, even a hard one, turns the soft defaults off."""
    zones(case)
    _service(case, {"app": "web"})


def configured_defaults(case: Case) -> None:
    _replicas(case, case.tight)
    _service(case, {"app": "web"})
    constraints = [
        {"topologyKey": ZONE, "whenUnsatisfiable": HARD if case.tight else case.pick(HARD, SOFT), "maxSkew": 1},
        {"topologyKey": HOSTNAME, "whenUnsatisfiable": SOFT, "maxSkew": 2},
    ]
    case.configure("PodTopologySpread", defaultingType="List", defaultConstraints=constraints)
    if not case.tight:
        _drop_zone_labels(case)


SCENARIOS = (
    hosts_and_zones,
    zones,
    min_domains,
    match_label_keys,
    node_affinity_policy,
    node_taints_policy,
    schedule_anyway,
    soft_with_missing_labels,
    unknown_key,
    other_pods_selector,
    blank_selector,
    uncounted_pods,
    default_by_service,
    default_by_replica_set,
    default_by_stateful_set,
    default_by_replication_controller,
    default_overridden,
    configured_defaults,
)
