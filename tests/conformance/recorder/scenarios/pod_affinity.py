"""InterPodAffinity: the terms of the pending pod, and those of running pods about it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from testcluster.manifests import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    ZONE,
    Json,
    affinity_of,
    append,
    expression,
    labels_of,
    manifest,
    matching,
    terminate,
)

from .case import Case

ATTRACT = "podAffinity"
REPEL = "podAntiAffinity"
NAMESPACES = {"default": {}, "shop": {"team": "retail"}, "cart": {"team": "retail"}, "tools": {"team": "infra"}}


def _term(app: str, key: str, **fields: Any) -> Json:
    return {"labelSelector": matching(app=app), "topologyKey": key, **fields}


def _require(pod: Json, kind: str, *terms: Json) -> None:
    append(affinity_of(pod, kind), REQUIRED, *terms)


def _prefer(case: Case, pod: Json, kind: str, term: Json) -> None:
    append(affinity_of(pod, kind), PREFERRED, {"weight": case.pick(1, 10, 35, 60, 100), "podAffinityTerm": term})


def _scatter(case: Case, app: str, share: float, namespaces: Sequence[str] = ("default",)) -> list[Json]:
    return [case.place(node, app, namespace=case.pick(*namespaces)) for node in case.some_nodes(share)]


def _any_key(case: Case) -> str:
    return case.pick(ZONE, HOSTNAME)


def _drop_a_zone_label(case: Case) -> None:
    labels_of(case.rng.choice(case.nodes)).pop(ZONE, None)


def _across_namespaces(case: Case, **scope: Any) -> None:
    for name, labels in NAMESPACES.items():
        labels_of(case.add(manifest("v1", "Namespace", name))).update(labels)
    _scatter(case, "cache", 1, list(NAMESPACES))
    _scatter(case, "queue", 0.8, list(NAMESPACES))
    _require(case.pod, case.pick(ATTRACT, REPEL), _term("cache", HOSTNAME, **scope))
    _prefer(case, case.pod, case.pick(ATTRACT, REPEL), _term("queue", _any_key(case), **scope))
    if case.tight:
        _require(case.pod, REPEL, _term("cache", ZONE, namespaceSelector={}))


def required_affinity(case: Case) -> None:
    hosts = case.some(case.nodes, 1, 3)
    for node in hosts:
        case.place(node, "cache")
        if case.tight:
            case.block(node)
    _drop_a_zone_label(case)
    case.add_load()
    _require(case.pod, ATTRACT, _term("cache", HOSTNAME if case.tight else ZONE))


def required_anti_affinity(case: Case) -> None:
    key = _any_key(case)
    pods = _scatter(case, "web", 1 if case.tight else 0.5 if key == HOSTNAME else 0.1)
    terminate(pods[0])
    if not case.tight:
        _drop_a_zone_label(case)
    _require(case.pod, REPEL, _term("web", key))


def several_affinity_terms(case: Case) -> None:
    """Only a pod that matches every term counts."""
    for pod in _scatter(case, "cache", 0.6):
        labels_of(pod)["role"] = "replica" if case.tight else case.pick("primary", "primary", "replica")
    for pod in _scatter(case, "queue", 0.6):
        labels_of(pod)["role"] = "primary"
    primary = {
        "labelSelector": {"matchExpressions": [expression("role", "In", "primary")]},
        "topologyKey": _any_key(case),
    }
    _require(case.pod, ATTRACT, _term("cache", ZONE), primary)


def affinity_and_anti_affinity(case: Case) -> None:
    _scatter(case, "cache", 0.3)
    _scatter(case, "web", 1 if case.tight else 0.3)
    _require(case.pod, ATTRACT, _term("cache", ZONE))
    _require(case.pod, REPEL, _term("web", HOSTNAME))


def first_of_series(case: Case) -> None:
    case.add_load()
    _drop_a_zone_label(case)
    _scatter(case, "web", 0.2, ["staging"])
    _require(case.pod, ATTRACT, _term("web", "rack" if case.tight else ZONE))


def next_of_series(case: Case) -> None:
    case.add_load()
    for pod in _scatter(case, "web", 0.2):
        _require(pod, ATTRACT, _term("web", ZONE))
    _require(case.pod, ATTRACT, _term("web", ZONE), *([_term("cache", ZONE)] if case.tight else []))


def preferred(case: Case) -> None:
    _drop_a_zone_label(case)
    for app in ("cache", "queue", "web"):
        _scatter(case, app, 0.4)
        _prefer(case, case.pod, case.pick(ATTRACT, REPEL), _term(app, _any_key(case)))


def preferred_anti_affinity(case: Case) -> None:
    _scatter(case, "web", 0.6)
    _scatter(case, "web", 0.3)
    for key in case.some((ZONE, HOSTNAME), 1, 2):
        _prefer(case, case.pod, REPEL, _term("web", key))


def preferred_without_matches(case: Case) -> None:
    case.add_load()
    _prefer(case, case.pod, case.pick(ATTRACT, REPEL), _term("absent", _any_key(case)))


def repelled_by_running_pods(case: Case) -> None:
    for pod in _scatter(case, "loner", 1 if case.tight else 0.4):
        _require(pod, REPEL, _term("web", case.pick(HOSTNAME, HOSTNAME, HOSTNAME, ZONE)))
    for pod in _scatter(case, "stranger", 0.4, ["tools"]):
        scope: Json = case.pick({}, {"namespaces": ["default"]}, {"namespaceSelector": {}})
        _require(pod, REPEL, _term("web", HOSTNAME, **scope))
    if case.tight:
        _require(case.pod, REPEL, _term("stranger", HOSTNAME, namespaces=["tools"]))


def sought_by_running_pods(case: Case) -> None:
    for pod in _scatter(case, "client", 0.4):
        _require(pod, ATTRACT, _term("web", _any_key(case)))
    for pod in _scatter(case, "neighbour", 0.5):
        _prefer(case, pod, case.pick(ATTRACT, REPEL), _term("web", _any_key(case)))


def hard_affinity_weight(case: Case) -> None:
    sought_by_running_pods(case)
    case.configure("InterPodAffinity", hardPodAffinityWeight=case.pick(0, 25, 100))


def running_preferences_ignored(case: Case) -> None:
    sought_by_running_pods(case)
    case.configure("InterPodAffinity", ignorePreferredTermsOfExistingPods=True)
    if case.rotate(True, False):
        _prefer(case, case.pod, ATTRACT, _term("client", ZONE))


def namespace_list(case: Case) -> None:
    _across_namespaces(case, namespaces=case.some(list(NAMESPACES), 2, 2))


def namespace_selector(case: Case) -> None:
    selector = case.pick(matching(team="retail"), {"matchExpressions": [expression("team", "NotIn", "retail")]})
    _across_namespaces(case, namespaceSelector=selector, namespaces=case.pick([], ["tools"]))


def running_namespace_selector(case: Case) -> None:
    labels_of(case.add(manifest("v1", "Namespace", "default")))["stage"] = "live"
    for pod in _scatter(case, "guard", 1 if case.tight else 0.6, ["tools", "default"]):
        stage = "live" if case.tight else case.pick("live", "test")
        term = _term("web", HOSTNAME, namespaceSelector=matching(stage=stage))
        if case.tight or case.chance(0.5):
            _require(pod, REPEL, term)
        else:
            _prefer(case, pod, ATTRACT, term)


def label_keys(case: Case) -> None:
    labels_of(case.pod)["tenant"] = "blue"
    for pod in _scatter(case, "web", 1 if case.tight else 0.8):
        labels_of(pod)["tenant"] = "green" if case.tight else case.pick("blue", "blue", "green")
    _require(case.pod, REPEL, _term("web", HOSTNAME, mismatchLabelKeys=["tenant"]))
    _prefer(case, case.pod, ATTRACT, _term("web", ZONE, matchLabelKeys=["tenant"]))


def blank_selector(case: Case) -> None:
    """An empty selector matches every pod, and a missing one matches none."""
    _scatter(case, "cache", 0.5)
    _require(case.pod, ATTRACT, _term("", ZONE, labelSelector=None if case.tight else {}))
    _require(case.pod, REPEL, _term("", HOSTNAME, labelSelector=case.pick(None, {})))


SCENARIOS = (
    required_affinity,
    required_anti_affinity,
    several_affinity_terms,
    affinity_and_anti_affinity,
    first_of_series,
    next_of_series,
    preferred,
    preferred_anti_affinity,
    repelled_by_running_pods,
    preferred_without_matches,
    sought_by_running_pods,
    hard_affinity_weight,
    running_preferences_ignored,
    namespace_list,
    namespace_selector,
    running_namespace_selector,
    label_keys,
    blank_selector,
)
