"""Scenarios of the other families, several to a case."""

from __future__ import annotations

from collections.abc import Sequence

from testcluster.manifests import REQUIRED, ZONE, affinity_of, append

from . import node_affinity, pod_affinity, ports_images, preemption, resources, spread, taints, volumes
from .case import Case, Scenario

# A case takes at most one scenario from each row. The resource scenarios come first,
# as they replace the pod's containers.
LAYERS: tuple[tuple[Scenario, ...], ...] = (
    (resources.init_containers, resources.sidecars, resources.overhead, resources.extended, resources.zero_requests),
    (taints.soft_effect, taints.soft_effect, taints.all_effects, taints.cordons),
    (
        node_affinity.preferred,
        node_affinity.required_and_preferred,
        node_affinity.added_preferred,
        node_affinity.not_in,
    ),
    (ports_images.several_images, ports_images.one_image, ports_images.protocols, ports_images.ports_and_images),
    (volumes.bound_zonal, volumes.allowed_topologies, volumes.storage_capacity, volumes.attachment_limits),
    (
        spread.zones,
        spread.schedule_anyway,
        spread.match_label_keys,
        spread.default_by_replica_set,
        spread.default_by_service,
    ),
    (
        pod_affinity.preferred,
        pod_affinity.sought_by_running_pods,
        pod_affinity.affinity_and_anti_affinity,
        pod_affinity.repelled_by_running_pods,
    ),
)
# These scenarios affect scores, and exclude few nodes or none.
SOFT_LAYERS: tuple[tuple[Scenario, ...], ...] = (
    (resources.several_containers, resources.sidecars, resources.zero_requests),
    (taints.soft_effect,),
    (node_affinity.preferred, node_affinity.added_preferred),
    (ports_images.several_images, ports_images.one_image),
    (spread.schedule_anyway, spread.default_by_replica_set, spread.default_by_service),
    (pod_affinity.preferred, pod_affinity.sought_by_running_pods),
)
SCORERS = (
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "NodeResourcesBalancedAllocation",
    "PodTopologySpread",
    "InterPodAffinity",
    "ImageLocality",
)
MOST_PODS = 30


def _layer(case: Case, layers: Sequence[Sequence[Scenario]], share: float = 1) -> None:
    """Each layer is applied loosely, so that several filters have a part in the outcome."""
    tight = case.tight
    case.tight = False
    for scenarios in layers:
        if case.chance(share):
            case.pick(*scenarios)(case)
    case.tight = tight
    _thin_out(case)


def _thin_out(case: Case) -> None:
    """Keeps the case small by dropping running pods."""
    pods = case.all_of("Pod")
    for pod in case.rng.sample(pods, max(0, len(pods) - MOST_PODS)):
        case.objects.remove(pod)


def _tighten(case: Case) -> None:
    """The last filter turns down whatever node gets past the others."""
    if case.tight:
        term = {"labelSelector": {"matchLabels": {"app": "absent"}}, "topologyKey": ZONE}
        append(affinity_of(case.pod, "podAffinity"), REQUIRED, term)


def everything(case: Case) -> None:
    _layer(case, LAYERS)
    _tighten(case)


def several(case: Case) -> None:
    _layer(case, LAYERS, 0.65)
    _tighten(case)


def every_score(case: Case) -> None:
    _layer(case, SOFT_LAYERS)


def reweighted(case: Case) -> None:
    _layer(case, SOFT_LAYERS)
    first, *others = case.some(SCORERS, 3, 5)
    enabled = [{"name": name, "weight": case.pick(1, 2, 5, 10)} for name in others]
    case.profile["plugins"] = {"score": {"enabled": enabled, "disabled": [{"name": first}]}}


def plugin_disabled(case: Case) -> None:
    _layer(case, LAYERS, 0.75)
    _tighten(case)
    name = case.pick("TaintToleration", "NodeAffinity", "NodePorts", "PodTopologySpread", "ImageLocality")
    case.profile["plugins"] = {"multiPoint": {"disabled": [{"name": name}]}}


def with_priorities(case: Case) -> None:
    _layer(case, LAYERS, 0.55)
    for pod in case.all_of("Pod"):
        preemption.prioritize(case, pod, case.pick(*preemption.LOWER, *preemption.HIGHER))
    for node in case.nodes:
        preemption.fill(case, node, preemption.HIGHER if case.tight and case.chance(0.8) else preemption.LOWER, 1)
    case.pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "600m"
    preemption.prioritize(case, case.pod, preemption.PENDING)


SCENARIOS = (everything, several, every_score, reweighted, plugin_disabled, with_priorities)
