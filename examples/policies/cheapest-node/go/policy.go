// Package policy prefers the nodes that cost least, by a ConfigMap that holds a price for each instance type.
package policy

import "wasched.io/sdk/wasched"

// Policy takes no arguments.
type Policy struct{}

// Kinds lists what the policy must be granted.
func (*Policy) Kinds() []wasched.Kind { return []wasched.Kind{"ConfigMap"} }

// Score counts half the price as twice as good. A node without a price comes last.
func (*Policy) Score(_ *wasched.Pod, nodes *wasched.Nodes) ([]int, error) {
	prices := wasched.GetObject("ConfigMap", "kube-system", "node-prices")
	return nodes.ScoreBy(func(node wasched.Node) int {
		instanceType, _ := node.Label("node.kubernetes.io/instance-type")
		price, _ := prices.Data(instanceType)
		if millis, ok := wasched.ParseQuantity(price, 3); ok {
			return int(1_000_000_000 / max(millis, 1))
		}
		return 0
	}).Normalize(), nil
}
