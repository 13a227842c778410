// Package wasched is for writing a placement policy for the wasched Kubernetes scheduler.
//
// A policy is a type called Policy in the root package of a module. Its arguments are unmarshalled into it for every
// call, and it implements one or more of [Predicate], [Scorer], [Reserver], [Grouper] and [Proposer], and perhaps
// [Validator], [KindReader], [Describer] and [Deriver]. An error or a panic fails the call, and its text reaches the
// operator. The whole contract is in the packages wasched_policy_cluster and wasched_policy_types, under
// wasched.io/sdk/contract.
//
// Give a rule about one node to [Verdicts.Check] or [Nodes.ScoreBy]: it then runs once for all the nodes that it cannot
// tell apart. [GetObject] reads one object, and [Pods] counts pods and sums their requests. The policy is named after
// the last part of its module's path.
//
// # Arguments
//
// The fields of Policy make a schema, which wasched plugin inspect shows and loading checks. Two tags add to it:
//
//	Limit int64 `json:"limit" wasched:"required" description:"How many GPUs a namespace may use."`
//
// A field tagged wasched:"required" must be given, and one tagged wasched:"optional" may be left out. Neither may be
// null. A field without that tag may be left out or null, as encoding/json has it.
package wasched

import (
	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	context "wasched.io/sdk/contract/wasched_policy_context"
	describer "wasched.io/sdk/contract/wasched_policy_describer_types"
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

// A KindReader reads objects. A policy that is not granted one of their kinds is refused when it is loaded.
type KindReader interface {
	// Kinds lists the kinds that the policy reads under any arguments. It is called before they are unmarshalled.
	Kinds() []Kind
}

// Kind is a kind, then its API group unless that is the core group: ConfigMap, StorageClass.storage.k8s.io.
type Kind string

// A Describer says what depends on its arguments, such as a hook that does not apply or a kind that one of them names.
type Describer interface {
	// Describe is called when the policy is loaded, before Validate. It is skipped if the arguments do not unmarshal,
	// or lack one that is required.
	Describe(description *Description)
}

// A Deriver does once what is the same for every pod. See [Derived].
type Deriver interface {
	// Derive computes the value for key. It has no pod, and may read [AllNodes] and objects.
	Derive(key string) ([]byte, error)
}

// Types of the contract. An optional value has the method Get() (value, ok).
type (
	// Pod is the pod being placed.
	Pod = cluster.Pod
	// Effects collects what a placement entails.
	Effects = reserver.Effects
	// Taint is one taint of a node.
	Taint = types.Taint
	// Requirement is one condition of a label selector. Its Operator is In, NotIn, Exists or DoesNotExist.
	Requirement = types.Requirement
	// Description collects what a policy says of itself, as by OmitHook, NeedsKind and Version.
	Description = describer.Description
)

// RowsAreIndependent promises that, in this call, each node's answer would be the same in any batch, so that the host
// may ask about changed nodes alone.
func RowsAreIndependent() { context.RowsAreIndependent() }

// WantsDetail reports whether somebody is going to read the particulars of rejections.
func WantsDetail() bool { return context.WantsDetail() }

// Reached reports whether a moment has passed. The host asks again at the earliest moment that had not.
func Reached(unixSeconds int64) bool { return context.Reached(unixSeconds) }

// KubernetesMinorVersion returns the release to decide as, for rules that differ between releases: 36 stands for 1.36.
func KubernetesMinorVersion() int { return int(context.KubernetesMinorVersion()) }

// Log adds a line to the call's log, as printing does.
func Log(message string) { context.Log(message) }

// Derived returns what the policy's own [Deriver] gives for key. The host keeps the value for later calls, for as long
// as what Derive read is unchanged, so this suits work that is the same for every pod, such as parsing.
func Derived(key string) []byte { return context.Derived(key) }

// ParseQuantity reads a Kubernetes quantity such as 1.5Gi, multiplies it by 10 to the power of scale, and rounds up.
func ParseQuantity(text string, scale uint8) (int64, bool) {
	return context.ParseQuantity(text, scale).Get()
}
