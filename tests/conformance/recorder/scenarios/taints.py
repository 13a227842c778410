"""TaintToleration and NodeUnschedulable."""

from __future__ import annotations

from collections.abc import Sequence

from testcluster.manifests import Json, append

from .case import Case

HARD = ("NoSchedule", "NoExecute")
SOFT = ("PreferNoSchedule",)
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
VALUES = {"dedicated": ("infra", "ml"), "spot": ("true",), "example.com/gpu": ("", "shared"), "draining": ("",)}


def _taint_nodes(case: Case, effects: Sequence[str], most: int = 2) -> list[Json]:
    """Returns the taints in use, each once."""
    case.add_load(0.4)
    used: list[Json] = []
    for node in case.some_nodes(1 if case.tight else 0.7):
        for key, effect in case.some([(key, effect) for key in VALUES for effect in effects], 1, most):
            taint = {"key": key, "value": case.pick(*VALUES[key]), "effect": effect}
            append(node["spec"], "taints", taint)
            if taint not in used:
                used.append(taint)
    if case.tight:
        # Nodes whose taints are all tolerated then fail on resources, so the message counts them.
        case.pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "24"
    return used


def _tolerate(case: Case, *tolerations: Json) -> None:
    append(case.pod["spec"], "tolerations", *tolerations)


def _matching(case: Case, taint: Json) -> Json:
    how = case.pick({"value": taint["value"]}, {"operator": "Equal", "value": taint["value"]}, {"operator": "Exists"})
    return {"key": taint["key"], **how, **case.pick({"effect": taint["effect"]}, {"effect": taint["effect"]}, {})}


def no_tolerations(case: Case) -> None:
    _taint_nodes(case, HARD + SOFT)


def hard_effects(case: Case) -> None:
    _tolerate(case, *(_matching(case, taint) for taint in case.some(_taint_nodes(case, HARD), 2, 4)))


def soft_effect(case: Case) -> None:
    _tolerate(case, *(_matching(case, taint) for taint in case.some(_taint_nodes(case, SOFT, most=4), 0, 2)))


def all_effects(case: Case) -> None:
    _tolerate(case, *(_matching(case, taint) for taint in case.some(_taint_nodes(case, HARD + SOFT, 3), 3, 7)))


def empty_key(case: Case) -> None:
    _taint_nodes(case, HARD + SOFT, most=3)
    case.rng.choice(case.nodes)["spec"]["unschedulable"] = True
    _tolerate(case, *({"operator": "Exists", "effect": effect} for effect in case.some(HARD + SOFT, 1, 2)))


def tolerate_everything(case: Case) -> None:
    _taint_nodes(case, HARD + SOFT, most=3)
    case.rng.choice(case.nodes)["spec"]["unschedulable"] = True
    _tolerate(case, {"operator": "Exists"})


def near_misses(case: Case) -> None:
    for taint in case.some(_taint_nodes(case, HARD + SOFT), 3, 6):
        flaw = case.pick({"value": "other"}, {"value": ""}, {"effect": case.pick(*HARD, *SOFT)}, {"key": "other"}, {})
        _tolerate(case, {**taint, "operator": "Equal", **flaw})


def cordons(case: Case) -> None:
    _taint_nodes(case, SOFT)
    for node in case.some_nodes(case.pick(0.6, 1) if case.tight else 0.4):
        node["spec"]["unschedulable"] = True
        if case.chance(0.6):
            append(node["spec"], "taints", CORDON)
    if case.chance(0.5):
        _tolerate(case, {**CORDON, "operator": "Exists", "effect": case.pick("NoSchedule", "NoSchedule", "NoExecute")})


def node_conditions(case: Case) -> None:
    """A condition alone excludes no node; only the taint that mirrors it does."""
    case.add_load(0.4)
    troubles = {
        "not-ready": ("Ready", "False"),
        "unreachable": ("Ready", "Unknown"),
        "disk-pressure": ("DiskPressure", "True"),
    }
    for node in case.some_nodes(1 if case.tight else 0.7):
        trouble = case.pick(*troubles)
        condition, status = troubles[trouble]
        node["status"]["conditions"] = [{"type": condition, "status": status}]
        if case.tight or case.chance(0.6):
            effects = HARD[:1] if case.tight else case.some(HARD, 1, 2)
            append(node["spec"], "taints", *({"key": f"node.kubernetes.io/{trouble}", "effect": e} for e in effects))
    for trouble in ("not-ready", "unreachable"):
        key = f"node.kubernetes.io/{trouble}"
        _tolerate(
            case, {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": case.pick(0, 300)}
        )


SCENARIOS = (
    no_tolerations,
    hard_effects,
    soft_effect,
    all_effects,
    empty_key,
    tolerate_everything,
    near_misses,
    cordons,
    node_conditions,
)
