// Package wasched is for writing a placement policy for the wasched Kubernetes scheduler.
//
// A policy is a type called Policy in the root package of a module. Its arguments are unmarshalled into it for every
// call, and it implements one or more of [Predicate], [Scorer] and [Reserver], and perhaps [Validator]. An error or a
// panic fails the call, and its text reaches the operator. The whole contract is in the packages
// wasched_policy_cluster and wasched_policy_types, under wasched.io/sdk/contract.
package wasched

import (
	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	context "wasched.io/sdk/contract/wasched_policy_context"
	reserver "wasched.io/sdk/contract/wasched_policy_reserver_types"
	types "wasched.io/sdk/contract/wasched_policy_types"
)

// A Predicate decides where a pod may run.
type Predicate interface {
	// Filter judges nodes for pod. Nodes that nothing rejects pass.
	Filter(pod *Pod, nodes *Nodes, verdicts *Verdicts) error
}

// A Scorer ranks the nodes that passed every predicate.
type Scorer interface {
	// Score returns a score from 0 to 100 for each node, or nil to stay out of this pod's ranking.
	Score(pod *Pod, nodes *Nodes) ([]int, error)
}

// A Reserver records what a placement takes.
type Reserver interface {
	// Reserve is called once the node is chosen.
	Reserve(pod *Pod, node Node, effects *Effects) error
}

// A Validator checks its arguments further than unmarshalling them does.
type Validator interface {
	// Validate is called once, when the policy is loaded.
	Validate() error
}

// Types of the contract. An optional value has the method Get() (value, ok).
type (
	// Pod is the pod being placed.
	Pod = cluster.Pod
	// Effects collects what a placement entails.
	Effects = reserver.Effects
	// Taint is one taint of a node.
	Taint = types.Taint
)

// RowsAreIndependent promises that, in this call, each node's answer would be the same in any batch, so that the host
// may ask about changed nodes alone.
func RowsAreIndependent() { context.RowsAreIndependent() }

// WantsDetail reports whether somebody is going to read the particulars of rejections.
func WantsDetail() bool { return context.WantsDetail() }

// Reached reports whether a moment has passed. The host asks again at the earliest moment that had not.
func Reached(unixSeconds int64) bool { return context.Reached(unixSeconds) }

// Log adds a line to the call's log, as printing does.
func Log(message string) { context.Log(message) }

// ParseQuantity reads a Kubernetes quantity such as 1.5Gi, multiplies it by 10 to the power of scale, and rounds up.
func ParseQuantity(text string, scale uint8) (int64, bool) {
	return context.ParseQuantity(text, scale).Get()
}
