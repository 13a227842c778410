"""Keeps the GPUs that each namespace's pods request within a limit."""

from dataclasses import dataclass

from wasched import Nodes, Pod, Pods, Verdicts

GPU = "nvidia.com/gpu"


@dataclass
class Policy:
    limit: int
    """How many GPUs a namespace may use."""

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None:
        wanted = pod.request(GPU)
        if wanted > 0 and Pods.in_namespace(pod.namespace()).request(GPU) + wanted > self.limit:
            verdicts.reject_pod("the namespace's GPU quota is used up")
