// Package policy caps how many replicas of a workload run on spot nodes.
package policy

import "wasched.io/sdk/wasched"

const capacity = "example.com/capacity"

// Policy holds the policy's arguments.
type Policy struct {
	Max uint32 `json:"max" wasched:"required" description:"How many replicas of one workload may be on spot nodes."`
}

// Filter rejects spot nodes once the pod's workload is at its cap.
func (p *Policy) Filter(pod *wasched.Pod, _ *wasched.Nodes, verdicts *wasched.Verdicts) error {
	wasched.RowsAreIndependent()
	isAtCap := wasched.Replicas(pod).CountOn(capacity, "spot") >= int(p.Max)
	verdicts.Check(func(node wasched.Node) *wasched.Rejection {
		if isAtCap && node.HasLabel(capacity, "spot") {
			return &wasched.Rejection{Reason: "node(s) were spot, and the workload is at its cap"}
		}
		return nil
	})
	return nil
}
