"""Scheduler configurations that change how resources are scored."""

from __future__ import annotations

from collections.abc import Sequence

from testcluster.manifests import Json

from .case import Case

# Points of (utilization, score).
SHAPES = (
    ((0, 0), (100, 10)),
    ((0, 10), (100, 0)),
    ((0, 2), (40, 10), (70, 7), (100, 0)),
    ((20, 1), (55, 8), (80, 3)),
)


def vary_resource_scoring(case: Case, extras: Sequence[str] = ()) -> None:
    """`extras` are resources besides CPU and memory that the case uses."""
    strategy = case.pick(None, None, "LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
    if strategy is not None:
        scoring: Json = {"type": strategy}
        if extras or case.chance(0.7):
            scoring["resources"] = [
                {"name": name, "weight": case.pick(1, 2, 3, 5)} for name in ("cpu", "memory", *extras)
            ]
        if strategy == "RequestedToCapacityRatio":
            shape = [{"utilization": utilization, "score": score} for utilization, score in case.pick(*SHAPES)]
            scoring["requestedToCapacityRatio"] = {"shape": shape}
        case.configure("NodeResourcesFit", scoringStrategy=scoring)
    if extras and case.chance(0.6):
        balanced = [{"name": name, "weight": 1} for name in ("cpu", "memory", *extras)]
        case.configure("NodeResourcesBalancedAllocation", resources=balanced)
