package wasched

import (
	"slices"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	predicate "wasched.io/sdk/contract/wasched_policy_predicate_types"
	"wasched.io/sdk/internal/link"
)

// Rejection says why a node, or the whole pod, is refused.
type Rejection struct {
	// Reason is shown after a count, as in "3 node(s) lacked a required label". Keep names and numbers for Detail, so
	// that equal reasons add up.
	Reason string
	// Detail is shown for one node, under wasched explain.
	Detail string
	// PreemptionMayHelp says that evicting pods might cure this.
	PreemptionMayHelp bool
}

// Verdicts collects a predicate's answer.
type Verdicts struct {
	// Raw is the contract's verdicts, for Only, Capacity and rejecting by row.
	Raw *predicate.Verdicts

	batch       *Nodes
	wantsDetail bool
	rejections  []int32 // how often each row has been rejected
	groups      []*group
	byCause     map[cause]*group
	last        *group
}

// A cause includes how many rejections its rows had before, so that each row's reasons keep the order given.
type cause struct {
	earlier int32
	reason  string
	mayHelp bool
}

type group struct {
	cause
	rows []uint32
}

func init() { link.Filter = filter }

// filter lets policy reject nodes of batch, and then hands each reason to the host once.
func filter(policy any, pod *Pod, batch *cluster.Nodes, out *predicate.Verdicts) error {
	v := &Verdicts{Raw: out, batch: &Nodes{Raw: batch}, wantsDetail: WantsDetail()}
	if err := policy.(Predicate).Filter(pod, v.batch, v); err != nil {
		return err
	}
	slices.SortStableFunc(v.groups, func(a, b *group) int { return int(a.earlier - b.earlier) })
	for _, g := range v.groups {
		out.Reject(g.rows, []string{g.reason}, g.mayHelp)
	}
	return nil
}

// Reject rejects a node of the batch. One that is rejected again gathers the reasons.
func (v *Verdicts) Reject(node Node, why Rejection) {
	if node.nodes != v.batch {
		panic("only nodes of the batch that Filter was given can be rejected")
	}
	if v.rejections == nil {
		v.rejections, v.byCause = make([]int32, v.batch.Len()), map[cause]*group{}
	}
	c := cause{v.rejections[node.row], why.Reason, why.PreemptionMayHelp}
	v.rejections[node.row]++
	if v.last == nil || v.last.cause != c {
		if v.last = v.byCause[c]; v.last == nil {
			v.last = &group{cause: c}
			v.byCause[c], v.groups = v.last, append(v.groups, v.last)
		}
	}
	v.last.rows = append(v.last.rows, uint32(node.row))
	if v.wantsDetail && why.Detail != "" {
		v.Raw.Detail(uint32(node.row), why.Detail)
	}
}

// RejectPod rejects the pod on every node. Its reason is shown once, and its detail never.
func (v *Verdicts) RejectPod(why Rejection) {
	v.Raw.RejectPod([]string{why.Reason}, why.PreemptionMayHelp)
}
