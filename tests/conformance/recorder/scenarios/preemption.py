"""DefaultPreemption. Below 100 nodes every candidate is tried, so the random starting offset changes nothing."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from testcluster.manifests import (
    HOSTNAME,
    INSTANCE_TYPE,
    REQUIRED,
    ZONE,
    Json,
    affinity_of,
    append,
    container,
    expression,
    labels_of,
    manifest,
    matching,
    name_of,
)

from .case import Case
from .storage import bound_claim, mount

LOWER = (-10, 0, 100, 100, 500)
PENDING = 1000
HIGHER = (PENDING, 5000)
APPS = ("batch", "queue", "report")


def prioritize(case: Case, pod: Json, value: int, policy: str = "PreemptLowerPriority") -> Json:
    name = f"{'minus' if value < 0 else 'level'}-{abs(value)}{'-polite' if policy == 'Never' else ''}"
    case.add(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, preemptionPolicy=policy))
    pod["spec"]["priorityClassName"] = name
    return pod


def fill(case: Case, node: Json, priorities: Sequence[int], count: int, apps: Sequence[str] = APPS) -> None:
    """Takes up nearly all the CPU of `node` with `count` pods of uneven size."""
    cpu = int(node["status"]["capacity"]["cpu"]) * 1000 - 150
    weights = [case.rng.randint(1, 4) for _ in range(count)]
    for weight in weights:
        pod = case.place(node, case.pick(*apps), {"cpu": f"{cpu * weight // sum(weights)}m", "memory": "256Mi"})
        prioritize(case, pod, case.pick(*priorities))


def crowd(case: Case, priorities: Sequence[int] = LOWER, share: float | None = None) -> None:
    for node in case.nodes:
        fill(case, node, priorities, case.pick(1, 2) if len(case.nodes) > 9 else case.pick(2, 3, 4))
    demand(case, share or case.pick(0.3, 0.5, 0.7, 0.9))


def _two_tiers(case: Case) -> None:
    """Some nodes run many small pods of low priority, and the rest one large pod of a higher one."""
    make_nodes_alike(case)
    cheap = case.some(case.nodes, 2, 3)
    for node in case.nodes:
        if node in cheap:
            fill(case, node, (-10, 0), 4, ["batch"])
        else:
            fill(case, node, (100, 500), 1, ["database"])
    demand(case, 0.7)


def make_nodes_alike(case: Case) -> None:
    """Without this step, a large node nearly always wins with a single victim."""
    for node in case.nodes[1:]:
        node["status"] = copy.deepcopy(case.nodes[0]["status"])
        labels_of(node)[INSTANCE_TYPE] = labels_of(case.nodes[0])[INSTANCE_TYPE]


def demand(case: Case, share: float) -> None:
    """The pending pod needs `share` of the CPU of the smallest node."""
    smallest = min(int(node["status"]["capacity"]["cpu"]) for node in case.nodes)
    case.pod["spec"]["containers"] = [container({"cpu": f"{int(smallest * 1000 * share)}m", "memory": "512Mi"})]
    prioritize(case, case.pod, PENDING)


def _rivals(case: Case, app: str) -> list[Json]:
    """One small pod on each node. Tight cases put all of them out of reach."""
    prioritize(case, case.pod, PENDING)
    for node in case.some_nodes(0.5):
        prioritize(case, case.place(node, "bystander"), -10)
    priorities = HIGHER if case.tight else (*LOWER, PENDING)
    return [prioritize(case, case.place(node, app), case.pick(*priorities)) for node in case.nodes]


def add_budget(case: Case, selector: Json, allowed: int, namespace: str = "default") -> Json:
    spec = {"selector": selector, "maxUnavailable": allowed}
    status = {"disruptionsAllowed": allowed}
    return case.add(
        manifest("policy/v1", "PodDisruptionBudget", case.fresh_name("budget"), namespace, spec=spec, status=status)
    )


def lowest_priority(case: Case) -> None:
    crowd(case)


def equal_priorities(case: Case) -> None:
    make_nodes_alike(case)
    crowd(case, (case.pick(*LOWER),))


def several_victims(case: Case) -> None:
    make_nodes_alike(case)
    crowd(case, case.pick((-10, -5), (0, 100), (100, 100, 500)), share=0.9)


def some_out_of_reach(case: Case) -> None:
    crowd(case, (100, *HIGHER, *HIGHER) if case.tight else (*LOWER, *HIGHER), share=0.9 if case.tight else None)


def no_lower_priority(case: Case) -> None:
    crowd(case, HIGHER)
    for node in case.some_nodes(0.4):
        prioritize(case, case.place(node, "bystander"), 0)
    case.rng.choice(case.nodes)["spec"]["unschedulable"] = True


def never(case: Case) -> None:
    """`preemptionPolicy: Never` stops a pod from preempting, and does not protect it from eviction."""
    crowd(case)
    prioritize(case, case.pod, PENDING, case.rotate("Never", "PreemptLowerPriority"))
    for pod in case.some(case.all_of("Pod"), 3, 6):
        prioritize(case, pod, -20, "Never")


def unresolvable_nodes(case: Case) -> None:
    crowd(case, share=case.pick(0.5, 1.5))
    for node in case.some_nodes(1 if case.tight else 0.5):
        append(node["spec"], "taints", {"key": "dedicated", "value": "infra", "effect": "NoSchedule"})


def budget_avoided(case: Case) -> None:
    if case.rotate(True, False):
        crowd(case)
    else:
        _two_tiers(case)
    for app in ("batch", case.pick(*APPS[1:])):
        add_budget(case, matching(app=app), 0)


def budget_with_room(case: Case) -> None:
    """Each node's victims are counted against the budget's whole allowance."""
    _two_tiers(case)
    add_budget(case, matching(app="batch"), case.rotate(4, 1))


def budget_violated(case: Case) -> None:
    """With every pod under a spent budget, the fewest victims count for more than the lowest priority."""
    _two_tiers(case)
    add_budget(case, {"matchExpressions": [expression("app", "Exists")]}, 0)


def budget_without_effect(case: Case) -> None:
    """An empty selector, another namespace, and pods that the budget has already counted."""
    _two_tiers(case)
    add_budget(case, {}, 0)
    add_budget(case, matching(app="batch"), 0, "staging")
    counted = [name_of(pod) for pod in case.all_of("Pod") if labels_of(pod)["app"] == "batch"]
    budget = add_budget(case, matching(app="batch"), 0)
    budget["status"]["disruptedPods"] = dict.fromkeys(counted, "2025-06-01T00:00:00Z")


def host_port(case: Case) -> None:
    for pod in [case.pod, *_rivals(case, "ingress")]:
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": 443, "hostPort": 443}]


def anti_affinity(case: Case) -> None:
    rivals = _rivals(case, "noisy")
    pods, app = case.rotate(([case.pod], "noisy"), (rivals, "web"))
    term = {"labelSelector": matching(app=app), "topologyKey": case.pick(HOSTNAME, HOSTNAME, ZONE)}
    for pod in pods:
        affinity_of(pod, "podAntiAffinity")[REQUIRED] = [term]


def affinity_to_victims(case: Case) -> None:
    """Preemption first removes every lower pod of a node, including those that the pending pod needs."""
    crowd(case)
    for node in case.some_nodes(0.6):
        prioritize(case, case.place(node, "cache"), 0 if case.tight else case.pick(0, 5000))
    affinity_of(case.pod, "podAffinity")[REQUIRED] = [{"labelSelector": matching(app="cache"), "topologyKey": HOSTNAME}]


def topology_spread(case: Case) -> None:
    """Too few domains hold the global minimum at zero, so a node takes the pod only once its siblings are gone."""
    _rivals(case, "web")
    constraint = {"topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "maxSkew": 1, "minDomains": 30}
    case.pod["spec"]["topologySpreadConstraints"] = [{**constraint, "labelSelector": matching(app="web")}]


def pod_count(case: Case) -> None:
    _rivals(case, "daemon")
    for node in case.nodes:
        running = sum(pod["spec"]["nodeName"] == name_of(node) for pod in case.all_of("Pod"))
        node["status"]["allocatable"]["pods"] = str(running)


def exclusive_claim(case: Case) -> None:
    pvc, _ = bound_claim(case, "ReadWriteOncePod")
    mount(case.pod, pvc)
    mount(case.rng.choice(_rivals(case, "writer")), pvc)


def room_elsewhere(case: Case) -> None:
    """Priority evicts nothing while any node has room."""
    for node in case.some_nodes(0.6):
        fill(case, node, LOWER, 2)
    case.pod["spec"]["containers"] = [container({"cpu": "1", "memory": "512Mi"})]
    prioritize(case, case.pod, PENDING)


SCENARIOS = (
    lowest_priority,
    equal_priorities,
    several_victims,
    some_out_of_reach,
    no_lower_priority,
    never,
    unresolvable_nodes,
    budget_avoided,
    budget_with_room,
    budget_violated,
    budget_without_effect,
    host_port,
    anti_affinity,
    affinity_to_victims,
    topology_spread,
    pod_count,
    exclusive_claim,
    room_elsewhere,
)
