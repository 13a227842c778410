// Package link lets package exports reach what package wasched keeps from policies.
package link

import (
	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	predicate "wasched.io/sdk/contract/wasched_policy_predicate_types"
	proposer "wasched.io/sdk/contract/wasched_policy_proposer_types"
)

// Filter calls a policy's Filter, and hands its verdicts to the host.
var Filter func(policy any, pod *cluster.Pod, batch *cluster.Nodes, out *predicate.Verdicts) error

// Propose calls a policy's ProposeDomains.
var Propose func(policy any, pod *cluster.Pod, batch *cluster.Nodes, out *proposer.Proposals) error
