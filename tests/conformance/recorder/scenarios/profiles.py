"""Several profiles in one configuration, of which the pod's `schedulerName` picks one."""

from __future__ import annotations

from testcluster.manifests import Json

from . import mixed, node_affinity, nominations, preemption
from .case import Case
from .scoring import vary_resource_scoring

OTHER = "other-scheduler"


def _set_aside(case: Case) -> None:
    """What has been configured so far becomes a second profile, and the first starts afresh."""
    case.other_profiles.append({"schedulerName": OTHER, **case.profile})
    case.profile = {}


def _choose(case: Case, pod: Json) -> None:
    pod["spec"]["schedulerName"] = case.rotate(OTHER, OTHER, "default-scheduler")


def own_scoring(case: Case) -> None:
    mixed.reweighted(case)
    vary_resource_scoring(case)
    _set_aside(case)
    vary_resource_scoring(case)
    _choose(case, case.pod)


def own_filters(case: Case) -> None:
    mixed.plugin_disabled(case)
    _set_aside(case)
    _choose(case, case.pod)


def own_added_affinity(case: Case) -> None:
    node_affinity.added_preferred(case)
    _set_aside(case)
    case.configure("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})
    _choose(case, case.pod)


def without_preemption(case: Case) -> None:
    preemption.lowest_priority(case)
    case.profile["plugins"] = {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}
    _set_aside(case)
    _choose(case, case.pod)


def nominees_of_another_profile(case: Case) -> None:
    """Profiles share one queue, so they honour each other's nominations."""
    nominations.held_share(case)
    _set_aside(case)
    for pod in case.all_of("Pod"):
        pod["spec"]["schedulerName"] = OTHER


SCENARIOS = (own_scoring, own_filters, own_added_affinity, without_preemption, nominees_of_another_profile)
