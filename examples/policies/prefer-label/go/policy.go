// Package policy prefers, or requires, nodes that carry a label.
package policy

import (
	"errors"

	"wasched.io/sdk/wasched"
)

// Policy holds the policy's arguments.
type Policy struct {
	Label    *string `json:"label"`
	Value    *string `json:"value"`
	Required bool    `json:"required"`
}

// Validate refuses arguments that are missing.
func (p *Policy) Validate() error {
	if p.Label == nil || p.Value == nil {
		return errors.New("the arguments `label` and `value` are both needed")
	}
	return nil
}

// Filter rejects nodes without the label, if it is required.
func (p *Policy) Filter(_ *wasched.Pod, nodes *wasched.Nodes, verdicts *wasched.Verdicts) error {
	wasched.RowsAreIndependent()
	if !p.Required {
		return nil
	}
	for node := range nodes.Each() {
		if !p.isOn(node) {
			verdicts.Reject(node, wasched.Rejection{Reason: "node(s) didn't have the required label"})
		}
	}
	return nil
}

// Score prefers nodes with the label.
func (p *Policy) Score(_ *wasched.Pod, nodes *wasched.Nodes) ([]int, error) {
	wasched.RowsAreIndependent()
	return nodes.Scores(func(node wasched.Node) int {
		if p.isOn(node) {
			return 100
		}
		return 0
	}), nil
}

func (p *Policy) isOn(node wasched.Node) bool {
	value, ok := node.Label(*p.Label)
	return ok && value == *p.Value
}
