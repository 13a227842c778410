"""Write a placement policy for the wasched Kubernetes scheduler.

A policy is a class called ``Policy`` in ``policy.py``. It is made from the policy's arguments, as keywords, for every
call, and has one or more of these methods::

    def filter(self, pod: Pod, nodes: Nodes, verdicts: Verdicts) -> None: ...
    def score(self, pod: Pod, nodes: Nodes) -> Iterable[int] | None: ...  # 0 to 100 for each node; None to stay out
    def reserve(self, pod: Pod, node: Node, effects: Effects) -> None: ...
    def validate(self) -> None: ...

Give a rule about one node to ``verdicts.check``, or return ``nodes.scores(rule)``: it then runs once for all the nodes
that it cannot tell apart. `Object` reads one object, and `Pods` counts pods and sums their requests.

``wasched plugin inspect`` shows a dataclass's fields as the arguments, each with the docstring below it. Arguments are
checked against scalars, ``list``, ``dict``, ``Literal`` and unions of them, and are never converted to another type.

A policy that inherits from `Describer` can also say what it needs. Work that is the same for every pod, such as
parsing, goes in::

    def derive(self, key: str) -> bytes: ...

It has no pod, and may read ``Nodes.all()`` and objects. Other hooks get its value from ``derived(key)``, and the host
keeps that for as long as all that it read is unchanged.

A cluster policy may also say which pods are placed together or not at all, and on which sets of nodes::

    def assign_group(self, pod: Pod, membership: Membership) -> None: ...
    def propose_domains(self, pod: Pod, nodes: Nodes, proposals: Proposals) -> None: ...

An exception, such as `PolicyError`, fails the call, and its text reaches the operator. Import modules at the top of a
file: the sandbox has no files to import from later. ``nodes.raw`` and `Objects` have the reads that this package does
not wrap, and the whole contract is in ``wit_world.imports``.
"""

from wit_world.imports.cluster import Objects, PodQuery
from wit_world.imports.context import (
    derived,
    kubernetes_minor_version,
    log,
    parse_quantity,
    reached,
    rows_are_independent,
    wants_detail,
)
from wit_world.imports.describer_types import Description
from wit_world.imports.grouper_types import Membership
from wit_world.imports.reserver_types import Effects
from wit_world.imports.types import Group, ObjectName, Requirement, Taint

from ._describer import Describer
from ._errors import PolicyError
from ._nodes import Node, Nodes
from ._object import Object, escape_key
from ._pods import Pod, Pods
from ._proposals import Proposals
from ._scores import Scores
from ._verdicts import Rejection, Verdicts

__all__ = [
    "Describer",
    "Description",
    "Effects",
    "Group",
    "Membership",
    "Node",
    "Nodes",
    "Object",
    "ObjectName",
    "Objects",
    "Pod",
    "PodQuery",
    "Pods",
    "PolicyError",
    "Proposals",
    "Rejection",
    "Requirement",
    "Scores",
    "Taint",
    "Verdicts",
    "derived",
    "escape_key",
    "kubernetes_minor_version",
    "log",
    "parse_quantity",
    "reached",
    "rows_are_independent",
    "wants_detail",
]
