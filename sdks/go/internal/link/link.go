// Package link lets package exports reach what package wasched keeps from policies.
package link

import (
	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	predicate "wasched.io/sdk/contract/wasched_policy_predicate_types"
)

// Filter calls a policy's Filter, and hands its verdicts to the host.
var Filter func(policy any, pod *cluster.Pod, batch *cluster.Nodes, out *predicate.Verdicts) error
