package wasched

import (
	"slices"
	"strconv"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	"wasched.io/sdk/wit"
)

// Pods is some of the pods that have a node and have not finished. A pod counts from the moment at which it is placed.
//
//	replicas := wasched.Replicas(pod)
//	onThisNode := node.Count(replicas)
//	byZone := replicas.CountBy("topology.kubernetes.io/zone")
//	gpus := wasched.PodsIn(pod.Namespace()).WithLabel("team", "ml").Request("nvidia.com/gpu")
type Pods struct {
	selector   []Requirement
	namespaces []string
	workload   string
	group      *Group
	// key spells out the other fields, so that a set which a rule builds anew in each run is counted once.
	key string
}

// AllPods returns the pods of every namespace that the policy may see.
func AllPods() Pods { return Pods{} }

// PodsIn returns the pods of one namespace.
func PodsIn(namespace string) Pods {
	return Pods{namespaces: []string{namespace}, key: keyPart("namespace", namespace)}
}

// Replicas returns the pods of pod's workload: those of its controller, or of all of a Deployment's ReplicaSets.
func Replicas(pod *Pod) Pods {
	pods := PodsIn(pod.Namespace())
	pods.workload = pod.Workload()
	pods.key += keyPart("workload", pods.workload)
	return pods
}

// PlacedMembers returns the members of pod's [Group] that have a node and are not being deleted, and whether it is in a
// group.
func PlacedMembers(pod *Pod) (Pods, bool) {
	group, ok := pod.Group().Get()
	if !ok {
		return Pods{}, false
	}
	pods := PodsIn(pod.Namespace())
	pods.group = &group
	pods.key += keyPart("mark", group.Mark) + keyPart("reads", group.Value)
	return pods, true
}

// WithLabel returns those of the pods that have this label.
func (p Pods) WithLabel(key, value string) Pods {
	return p.Matching(Requirement{Key: key, Operator: "In", Values: []string{value}})
}

// Matching returns those of the pods whose labels meet all of selector.
func (p Pods) Matching(selector ...Requirement) Pods {
	// Other sets may share the array.
	p.selector = slices.Clip(p.selector)
	for _, requirement := range selector {
		requirement.Values = slices.Clone(requirement.Values)
		p.selector = append(p.selector, requirement)
		p.key += keyPart("key", requirement.Key) + keyPart("operator", requirement.Operator)
		for _, value := range requirement.Values {
			p.key += keyPart("value", value)
		}
	}
	return p
}

// Count returns how many there are in the whole cluster.
func (p Pods) Count() int { return int(cluster.NodesAll().TotalPods(p.Query())) }

// CountBy returns how many there are for each value of a node label, such as each zone. Nodes that lack the label are
// left out.
func (p Pods) CountBy(nodeLabel string) map[string]int {
	counts := map[string]int{}
	for _, total := range cluster.NodesAll().TotalPodsBy(p.Query(), nodeLabel) {
		counts[total.F0] = int(total.F1)
	}
	return counts
}

// CountOn returns how many there are on nodes whose label has this value.
func (p Pods) CountOn(nodeLabel, value string) int { return p.CountBy(nodeLabel)[value] }

// Request returns the sum of their requests for a resource: millicores for cpu, whole units otherwise.
func (p Pods) Request(resource string) int64 {
	return cluster.NodesAll().TotalRequest(p.Query(), resource)
}

// Query returns the same set as a new query of the contract, for reads such as Residents of [Nodes.Raw].
func (p Pods) Query() *cluster.PodQuery {
	query := cluster.MakePodQuery(p.selector)
	if p.namespaces != nil {
		query.InNamespaces(p.namespaces, wit.None[[]Requirement]())
	}
	if p.workload != "" {
		query.InWorkload(p.workload)
	}
	if p.group != nil {
		query.WithValue(p.group.Mark, p.group.Value)
		query.WithField("/metadata/deletionTimestamp", false)
	}
	return query
}

// keyPart gives the text's length, so that no text can pass for several parts.
func keyPart(name, text string) string { return name + strconv.Itoa(len(text)) + ":" + text }
