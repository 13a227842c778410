"""Write a placement policy for the wasched Kubernetes scheduler.

A policy is a class called ``Policy`` in ``policy.py``. It is made from the policy's arguments, as keywords, for every
call, and has one or more of these methods::

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None: ...
    def score(self, pod: Pod, nodes: Nodes) -> Iterable[int] | None: ...  # 0 to 100 for each node; None to stay out
    def reserve(self, pod: Pod, node: Node, effects: Effects) -> None: ...
    def validate(self) -> None: ...

An exception fails the call, and its text reaches the operator. Import modules at the top of a file: the sandbox has no
files to import from later. The whole contract is in ``wit_world.imports``.
"""

from wit_world.imports.cluster import Objects, Pod, PodQuery
from wit_world.imports.context import log, parse_quantity, reached, rows_are_independent, wants_detail
from wit_world.imports.reserver_types import Effects
from wit_world.imports.types import ObjectName, Requirement, Taint

from ._arguments import PolicyError
from ._nodes import Node, Nodes
from ._verdicts import Verdicts

__all__ = [
    "Effects",
    "Node",
    "Nodes",
    "ObjectName",
    "Objects",
    "Pod",
    "PodQuery",
    "PolicyError",
    "Requirement",
    "Taint",
    "Verdicts",
    "log",
    "parse_quantity",
    "reached",
    "rows_are_independent",
    "wants_detail",
]
