"""The pod being placed, and sets of running pods to count and to sum over."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from wit_world.imports import cluster
from wit_world.imports.types import Group, Requirement


class Pod(cluster.Pod):
    """The pod being placed. It has every method of the contract's `pod`, such as `label` and `namespace`."""

    def request(self, resource: str) -> int:
        """The pod's effective request for one resource: millicores for `cpu`, whole units otherwise."""
        return self.request_or(resource, 0)

    def json(self, pointer: str) -> Any:
        """Any field, by JSON Pointer, as `json.loads` gives it. None if it is absent."""
        return json.loads(self.field_json(pointer) or "null")

    def replicas(self) -> Pods:
        """The running pods of this pod's workload: those of its controller, or of all of a Deployment's ReplicaSets."""
        return Pods(self.namespace(), self.workload(), [])

    def placed_members(self) -> Pods | None:
        """The members of this pod's `group` that have a node and are not being deleted. None if it is in no group."""
        group = self.group()
        return Pods(self.namespace(), None, [], group) if group else None


class Pods:
    """Some of the pods that have a node and have not finished. A pod counts from the moment at which it is placed.

    Start from `Pods.all()`, `Pods.in_namespace(name)` or `pod.replicas()`::

        on_this_node = node.count(pod.replicas())
        by_zone = pod.replicas().count_by("topology.kubernetes.io/zone")
        gpus = Pods.in_namespace(pod.namespace()).with_label("team", "ml").request("nvidia.com/gpu")
    """

    def __init__(
        self, namespace: str | None, workload: str | None, selector: list[Requirement], group: Group | None = None
    ) -> None:
        self._namespace = namespace
        self._workload = workload
        self._selector = selector
        self._group = group
        self._key = repr((namespace, workload, selector, group))
        self._counts_by: dict[str, dict[str, int]] = {}

    # Equal sets share one column of counts, even if a rule makes its set anew for each node.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pods) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @classmethod
    def all(cls) -> Pods:
        """Those of every namespace that the policy may see."""
        return cls(None, None, [])

    @classmethod
    def in_namespace(cls, namespace: str) -> Pods:
        """Those of one namespace."""
        return cls(namespace, None, [])

    def with_label(self, key: str, value: str) -> Pods:
        """Those of these that have a label with this value."""
        return self.matching([Requirement(key, "In", [value])])

    def matching(self, selector: Iterable[Requirement]) -> Pods:
        """Those of these whose labels meet all of `selector`."""
        return Pods(self._namespace, self._workload, [*self._selector, *selector], self._group)

    def count(self) -> int:
        """How many there are in the whole cluster."""
        return cluster.Nodes.all().total_pods(self.query)

    def count_by(self, node_label: str) -> dict[str, int]:
        """How many there are for each value of a node label, such as each zone. Nodes that lack it are left out."""
        return dict(cluster.Nodes.all().total_pods_by(self.query, node_label))

    def count_on(self, node_label: str, value: str) -> int:
        """How many there are on nodes whose label has this value."""
        if node_label not in self._counts_by:
            self._counts_by[node_label] = self.count_by(node_label)
        return self._counts_by[node_label].get(value, 0)

    def request(self, resource: str) -> int:
        """The sum of their requests for a resource: millicores for `cpu`, whole units otherwise."""
        return cluster.Nodes.all().total_request(self.query, resource)

    @cached_property
    def query(self) -> cluster.PodQuery:
        """The same set, for the contract's reads such as `nodes.raw.residents`. Do not narrow it."""
        query = cluster.PodQuery(self._selector)
        if self._namespace is not None:
            query.in_namespaces([self._namespace], None)
        if self._workload is not None:
            query.in_workload(self._workload)
        if self._group is not None:
            query.with_value(self._group.mark, self._group.value)
            query.with_field("/metadata/deletionTimestamp", False)
        return query
