package wasched

import (
	"math"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	grouper "wasched.io/sdk/contract/wasched_policy_grouper_types"
	proposer "wasched.io/sdk/contract/wasched_policy_proposer_types"
	types "wasched.io/sdk/contract/wasched_policy_types"
	"wasched.io/sdk/internal/link"
	"wasched.io/sdk/wit"
)

// A Grouper says which pods are placed together or not at all. A tenant's policy cannot be one.
type Grouper interface {
	// AssignGroup reads the pod's marks. A pod of which no policy says anything is in no group.
	AssignGroup(pod *Pod, membership *Membership) error
}

// A Proposer says on which sets of nodes a group may be placed. A tenant's policy cannot be one.
type Proposer interface {
	// ProposeDomains is called with a pending member and every node. If it proposes nothing, any nodes will do.
	ProposeDomains(pod *Pod, nodes *Nodes, proposals *Proposals) error
}

// Group is what the method Group of [Pod] returns. Its members are the pods of one namespace in which the field Mark
// reads as Value.
type Group = types.Group

// Membership collects a [Grouper]'s answer. Of each method, the first call counts.
type Membership struct {
	// Raw is the contract's membership.
	Raw *grouper.Membership
}

// Join puts the pod in a group with the pods of its namespace in which the field mark, a JSON Pointer, reads as it does
// in this one. The kind is that of the object of this name which describes the group, or empty if none does.
// The call fails if the pod lacks the field, or if minimum is less than 1.
func (m *Membership) Join(mark, name string, kind Kind, minimum int) {
	described := wit.None[string]()
	if kind != "" {
		described = wit.Some(string(kind))
	}
	m.Raw.Join(mark, name, described, saturate(minimum))
}

// EvictTogether makes preemption take all of the group's members or none, even above its minimum.
func (m *Membership) EvictTogether() { m.Raw.EvictTogether() }

// Hold makes the pod wait for something that is expected to come, such as its group's object.
func (m *Membership) Hold(reason string) { m.Raw.Hold(reason) }

// Refuse makes the pod wait, and reports that as an error.
func (m *Membership) Refuse(reason string) { m.Raw.Refuse(reason) }

// NoLimit says nothing of how many members fit in a domain.
const NoLimit = math.MaxUint32

// Proposals collects a [Proposer]'s answer.
type Proposals struct {
	// Raw is the contract's proposals, for proposing by row.
	Raw *proposer.Proposals

	batch *Nodes
}

func init() { link.Propose = propose }

func propose(policy any, pod *Pod, batch *cluster.Nodes, out *proposer.Proposals) error {
	nodes := &Nodes{Raw: batch}
	return policy.(Proposer).ProposeDomains(pod, nodes, &Proposals{Raw: out, batch: nodes})
}

// Pending returns the members that are to be placed.
func (p *Proposals) Pending() *cluster.Objects { return p.Raw.Pending() }

// Needed returns how many of the pending members must be placed for any to be.
func (p *Proposals) Needed() int { return int(p.Raw.Needed()) }

// Domain proposes nodes within which all pending members go. Domains are tried in the order given. The name is for
// messages, as in "rack r3". No more than atMost members, which may be [NoLimit], fit there unless pods leave.
func (p *Proposals) Domain(name string, nodes []Node, atMost int) {
	rows := make([]uint32, len(nodes))
	for index, node := range nodes {
		if node.nodes != p.batch {
			panic("only nodes that ProposeDomains was given can be proposed")
		}
		rows[index] = uint32(node.row)
	}
	p.Raw.Domain(name, rows, saturate(atMost))
}

// RequireMembers says that these rows of [Proposals.Pending] must be among the members that are placed.
func (p *Proposals) RequireMembers(rows ...uint32) { p.Raw.RequireMembers(rows) }

// RejectGroup says that no member is placed, and nobody is evicted.
func (p *Proposals) RejectGroup(reason string) { p.Raw.RejectGroup(reason) }

// saturate keeps a count from wrapping around.
func saturate(count int) uint32 { return uint32(min(max(count, 0), math.MaxUint32)) }
