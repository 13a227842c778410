"""Seeded scheduling cases. A family is a list of scenarios, which its cases take in turn."""

from __future__ import annotations

import random
from collections.abc import Sequence

from testcluster.manifests import Json

from . import (
    device_features,
    devices,
    irregular,
    migration,
    mixed,
    node_affinity,
    nominations,
    pod_affinity,
    ports_images,
    preemption,
    profiles,
    provisioning,
    resources,
    spread,
    taints,
    volumes,
)
from .case import Case, Scenario

FAMILIES: dict[str, Sequence[Scenario]] = {
    "taints": taints.SCENARIOS,
    "node-affinity": node_affinity.SCENARIOS,
    "resources": resources.SCENARIOS,
    "ports-images": ports_images.SCENARIOS,
    "spread": spread.SCENARIOS,
    "pod-affinity": pod_affinity.SCENARIOS,
    "volumes": volumes.SCENARIOS,
    "preemption": preemption.SCENARIOS,
    "mixed": mixed.SCENARIOS,
    "nominations": nominations.SCENARIOS,
    "profiles": profiles.SCENARIOS,
    "provisioning": provisioning.SCENARIOS,
    "migration": migration.SCENARIOS,
    "irregular": irregular.SCENARIOS,
    "devices": devices.SCENARIOS,
    "device-features": device_features.SCENARIOS,
}


def generate(family: str, seed: int, index: int) -> Json:
    scenarios = FAMILIES[family]
    lap, position = divmod(index, len(scenarios))
    scenario = scenarios[position]
    rng = random.Random(f"{family}/{seed}/{index}")
    large = rng.random() < (0.6 if family == "mixed" else 0.12)
    node_count = rng.randint(10, 25) if large else rng.randint(4, 9)
    if family == "irregular":
        node_count = rng.randint(20, 45)
    turn = seed + lap
    case = Case(rng, node_count, tight=(turn + position) % 3 == 0, turn=turn)
    scenario(case)
    return {
        "family": family,
        "name": f"{family}-{seed}-{index:02}-{scenario.__name__.replace('_', '-')}",
        "config": case.config(),
        "objects": [*case.objects, case.pod],
    }
