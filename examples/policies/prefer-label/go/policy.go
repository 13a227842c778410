// Package policy prefers, or requires, nodes that carry a label.
package policy

import "wasched.io/sdk/wasched"

// Policy holds the policy's arguments.
type Policy struct {
	Label    string `json:"label" wasched:"required" description:"The key of a node label."`
	Value    string `json:"value" wasched:"required" description:"The value that nodes should have for it."`
	Required bool   `json:"required" wasched:"optional" description:"Whether other nodes are rejected, and not only ranked lower."`
}

// Filter rejects nodes without the label, if it is required.
func (p *Policy) Filter(_ *wasched.Pod, _ *wasched.Nodes, verdicts *wasched.Verdicts) error {
	wasched.RowsAreIndependent()
	if !p.Required {
		return nil
	}
	verdicts.Check(func(node wasched.Node) *wasched.Rejection {
		if node.HasLabel(p.Label, p.Value) {
			return nil
		}
		return &wasched.Rejection{Reason: "node(s) didn't have the required label"}
	})
	return nil
}

// Score prefers nodes with the label.
func (p *Policy) Score(_ *wasched.Pod, nodes *wasched.Nodes) ([]int, error) {
	wasched.RowsAreIndependent()
	return nodes.ScoreBy(func(node wasched.Node) int {
		if node.HasLabel(p.Label, p.Value) {
			return 100
		}
		return 0
	}), nil
}
