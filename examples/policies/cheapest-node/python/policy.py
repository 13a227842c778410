"""Prefers the nodes that cost least, by a ConfigMap that holds a price for each instance type."""

from dataclasses import dataclass

from wasched import Describer, Node, Nodes, Object, Pod, Scores, parse_quantity


@dataclass
class Policy(Describer):
    KINDS = ("ConfigMap",)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        prices = Object.get("ConfigMap", "kube-system", "node-prices")

        def cheapness(node: Node) -> int:
            instance_type = node.label("node.kubernetes.io/instance-type")
            price = parse_quantity(prices.data(instance_type) or "", 3) if instance_type else None
            # Half the price is twice as good, and a node without a price comes last.
            return 0 if price is None else 1_000_000_000 // max(price, 1)

        return nodes.scores(cheapness).normalize()
