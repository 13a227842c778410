// Package policy keeps the GPUs that each namespace's pods request within a limit.
package policy

import "wasched.io/sdk/wasched"

const gpu = "nvidia.com/gpu"

// Policy holds the policy's arguments.
type Policy struct {
	Limit int64 `json:"limit" wasched:"required" description:"How many GPUs a namespace may use."`
}

// Filter rejects a pod that would take its namespace past the limit.
func (p *Policy) Filter(pod *wasched.Pod, _ *wasched.Nodes, verdicts *wasched.Verdicts) error {
	wanted := pod.Request(gpu)
	if wanted > 0 && wasched.PodsIn(pod.Namespace()).Request(gpu)+wanted > p.Limit {
		verdicts.RejectPod(wasched.Rejection{Reason: "the namespace's GPU quota is used up"})
	}
	return nil
}
