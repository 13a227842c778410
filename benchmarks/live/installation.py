"""Starts the control plane that every live benchmark uses."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from testcluster.control_plane import ROOT, ControlPlane, control_plane

CRDS = ROOT / "deploy/helm/wasched/crds"


@contextmanager
def control_plane_with_crds() -> Iterator[ControlPlane]:
    """Runs a control plane that has the chart's CRDs, for the length of the block.

    Without them wasched would skip its read of the policy objects before each batch of pods, and seem faster than it
    is in a cluster.
    """
    with control_plane() as plane:
        for words in (["create"], ["wait", "--for=condition=Established"]):
            subprocess.run([*plane.kubectl(), *words, "-f", CRDS], check=True, stdout=subprocess.DEVNULL)
        yield plane
