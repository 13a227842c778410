"""Other families' scenarios on larger clusters, where some topology labels are missing, empty or shared."""

from __future__ import annotations

from collections.abc import Sequence

from testcluster.manifests import HOSTNAME, REQUIRED, ZONE, affinity_of, append, expression, labels_of, name_of

from . import node_affinity, pod_affinity, spread
from .case import Case, Scenario


def _run(case: Case, scenarios: Sequence[Scenario]) -> None:
    case.pick(*scenarios)(case)
    for way in case.some(["no zone", "empty zone", "no hostname", "shared hostname", "blocked"], 1, 4):
        for node in case.some(case.nodes, 1, 4):
            labels = labels_of(node)
            if way == "no zone":
                labels.pop(ZONE, None)
            elif way == "empty zone":
                labels[ZONE] = ""
            elif way == "no hostname":
                labels.pop(HOSTNAME, None)
            elif way == "shared hostname":
                labels[HOSTNAME] = name_of(case.pick(*case.nodes[:4]))
            else:
                case.block(node)


def own_spread(case: Case) -> None:
    _run(case, spread.SCENARIOS)


def default_spread(case: Case) -> None:
    _run(case, [scenario for scenario in spread.SCENARIOS if "default" in scenario.__name__])


def pod_terms(case: Case) -> None:
    _run(case, pod_affinity.SCENARIOS)


def hostname_terms(case: Case) -> None:
    _run(case, node_affinity.SCENARIOS)
    names = [name_of(node) for node in case.some(case.nodes[:8], 1, 4)]
    term = {"matchExpressions": [expression(HOSTNAME, case.pick("In", "In", "NotIn"), *names)]}
    append(affinity_of(case.pod, "nodeAffinity").setdefault(REQUIRED, {}), "nodeSelectorTerms", term)


SCENARIOS = (own_spread, default_spread, pod_terms, hostname_terms)
