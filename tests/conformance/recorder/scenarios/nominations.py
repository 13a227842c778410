"""Preemption under way: pods that are nominated to a node, and victims that are still terminating."""

from __future__ import annotations

from testcluster.manifests import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    ZONE,
    Json,
    affinity_of,
    append,
    matching,
    name_of,
    terminate,
)

from .case import Case
from .preemption import HIGHER, LOWER, PENDING, add_budget, crowd, demand, fill, make_nodes_alike, prioritize
from .storage import bound_claim, limit_attachments, mount


def _nominees(case: Case, app: str, cpu_share: float = 0) -> list[Json]:
    """Pods of lower, equal and higher priority. In a tight case every node has one that holds its room."""
    prioritize(case, case.pod, PENDING)
    pods = []
    for node in case.some_nodes(1 if case.tight else 0.7):
        millicores = max(50, int(int(node["status"]["capacity"]["cpu"]) * 1000 * cpu_share))
        pod = case.nominate(node, app, {"cpu": f"{millicores}m", "memory": "64Mi"})
        pods.append(prioritize(case, pod, case.pick(*HIGHER) if case.tight else case.pick(0, PENDING - 1, *HIGHER)))
    return pods


def _nominate_pending(case: Case) -> Json:
    node = case.rng.choice(case.nodes)
    case.pod["status"] = {"nominatedNodeName": name_of(node)}
    return node


def _residents(case: Case, node: Json) -> list[Json]:
    return [pod for pod in case.all_of("Pod") if pod["spec"].get("nodeName") == name_of(node)]


def _evict(pod: Json, reason: str = "PreemptionByScheduler") -> None:
    terminate(pod)
    pod["status"]["conditions"] = [{"type": "DisruptionTarget", "status": "True", "reason": reason}]


def held_resources(case: Case) -> None:
    case.add_load()
    _nominees(case, "trainer", 0.7)
    case.pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1500m"
    for node in case.nodes if case.tight else ():
        fill(case, node, HIGHER, 1)


def held_share(case: Case) -> None:
    make_nodes_alike(case)
    _nominees(case, "trainer", 0.6)
    demand(case, 0.5)


def scores_ignore_nominees(case: Case) -> None:
    case.add_load()
    term = {"labelSelector": matching(app="cache"), "topologyKey": ZONE}
    _nominees(case, "cache", 0.3)
    case.place(case.rng.choice(case.nodes), "cache")
    affinity_of(case.pod, "podAffinity")[PREFERRED] = [{"weight": 50, "podAffinityTerm": term}]


def held_port(case: Case) -> None:
    for pod in [case.pod, *_nominees(case, "ingress")]:
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": 443, "hostPort": 443}]


def repelled_by_nominees(case: Case) -> None:
    """A nominated pod counts only while its own node is checked, so it does not repel from the rest of its zone."""
    nominees = _nominees(case, "noisy")
    pods, app = case.rotate(([case.pod], "noisy"), (nominees, "web"))
    term = {"labelSelector": matching(app=app), "topologyKey": case.pick(HOSTNAME, ZONE)}
    for pod in pods:
        affinity_of(pod, "podAntiAffinity")[REQUIRED] = [term]


def affinity_to_nominees(case: Case) -> None:
    """A node must also pass without its nominated pods, which may never arrive."""
    _nominees(case, "cache")
    for node in [] if case.tight else case.some_nodes(0.3):
        prioritize(case, case.place(node, "cache"), 5000)
    term = {"labelSelector": matching(app="cache"), "topologyKey": case.pick(HOSTNAME, ZONE)}
    affinity_of(case.pod, "podAffinity")[REQUIRED] = [term]


def spread_with_nominees(case: Case) -> None:
    _nominees(case, "web")
    for node in case.some_nodes(0.4):
        prioritize(case, case.place(node, "web"), case.pick(0, 5000))
    constraint = {"topologyKey": case.rotate(ZONE, HOSTNAME), "whenUnsatisfiable": "DoNotSchedule"}
    case.pod["spec"]["topologySpreadConstraints"] = [
        {**constraint, "maxSkew": case.pick(1, 1, 2), "labelSelector": matching(app="web")}
    ]


def held_attachments(case: Case) -> None:
    for pod in [case.pod, *_nominees(case, "database")]:
        mount(pod, bound_claim(case)[0])
    for node in case.nodes:
        limit_attachments(case, node, 1 if case.tight else case.pick(1, 1, 2))


def preempting_beside_nominees(case: Case) -> None:
    """The victims must make room for the nominated pods too."""
    make_nodes_alike(case)
    crowd(case, share=case.pick(0.3, 0.5))
    _nominees(case, "trainer", case.pick(0.2, 0.4, 0.6))


def own_node_has_room(case: Case) -> None:
    """The nominated node is tried first, and taken if it fits."""
    case.add_load()
    prioritize(case, case.pod, PENDING)
    node = _nominate_pending(case)
    if case.rotate(False, True):
        prioritize(case, case.nominate(node, "trainer"), case.pick(0, PENDING))


def own_node_is_lost(case: Case) -> None:
    case.add_load()
    prioritize(case, case.pod, PENDING)
    node = _nominate_pending(case)
    loss = case.rotate("blocked", "promised", "gone")
    if loss == "blocked":
        case.block(node)
    elif loss == "promised":
        prioritize(case, case.nominate(node, "trainer", {"cpu": node["status"]["allocatable"]["cpu"]}), 5000)
    else:
        case.pod["status"]["nominatedNodeName"] = "node-gone"


def waiting_for_victims(case: Case) -> None:
    """Only a lower pod that a scheduler evicted from the nominated node stops another preemption."""
    crowd(case)
    victim = case.rng.choice(_residents(case, _nominate_pending(case)))
    state = case.rotate("evicted", "deleted", "evicted", "drained", "outranks")
    if state == "deleted":
        terminate(victim)
    else:
        _evict(victim, "EvictionByEvictionAPI" if state == "drained" else "PreemptionByScheduler")
    if state == "outranks":
        prioritize(case, victim, PENDING)


def waiting_in_vain(case: Case) -> None:
    """The pod may preempt again once no eviction could make its nominated node fit."""
    crowd(case)
    node = _nominate_pending(case)
    _evict(case.rng.choice(_residents(case, node)))
    append(node["spec"], "taints", {"key": "maintenance", "effect": "NoSchedule"})


def terminating_victims(case: Case) -> None:
    """Terminating pods still take up room, and are chosen as victims like any other pod."""
    make_nodes_alike(case)
    crowd(case, case.pick(LOWER, (0,)))
    pods = case.all_of("Pod")
    for pod in case.rng.sample(pods, round(len(pods) * case.rotate(0.5, 1, 0.3))):
        if case.pick(True, False):
            terminate(pod)
        else:
            _evict(pod)
    if case.chance(0.4):
        add_budget(case, matching(app="batch"), 0)


SCENARIOS = (
    held_resources,
    held_share,
    scores_ignore_nominees,
    held_port,
    repelled_by_nominees,
    affinity_to_nominees,
    spread_with_nominees,
    held_attachments,
    preempting_beside_nominees,
    own_node_has_room,
    own_node_is_lost,
    waiting_for_victims,
    waiting_in_vain,
    terminating_victims,
)
