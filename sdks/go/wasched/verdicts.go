package wasched

import (
	"slices"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	predicate "wasched.io/sdk/contract/wasched_policy_predicate_types"
	"wasched.io/sdk/internal/link"
	"wasched.io/sdk/wit"
)

// Rejection says why a node, or the whole pod, is rejected.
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
	unsent      groups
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

// groups holds rejected rows, or parts, by cause, so that each cause crosses to the host once.
type groups struct {
	list    []*group
	byCause map[cause]*group
	last    *group
}

func (g *groups) add(c cause, row int) {
	if g.last == nil || g.last.cause != c {
		g.last = g.of(c)
	}
	g.last.rows = append(g.last.rows, uint32(row))
}

func (g *groups) of(c cause) *group {
	if g.byCause == nil {
		g.byCause = map[cause]*group{}
	}
	found := g.byCause[c]
	if found == nil {
		found = &group{cause: c}
		g.byCause[c] = found
		g.list = append(g.list, found)
	}
	return found
}

func init() { link.Filter = filter }

// filter lets policy reject nodes of batch, and then hands each reason to the host once.
func filter(policy any, pod *Pod, batch *cluster.Nodes, out *predicate.Verdicts) error {
	v := &Verdicts{Raw: out, batch: &Nodes{Raw: batch}, wantsDetail: WantsDetail()}
	if err := policy.(Predicate).Filter(pod, v.batch, v); err != nil {
		return err
	}
	v.send()
	return nil
}

// Check judges the batch by a rule about one node, which returns nil for a node that passes.
//
// The rule runs once for each distinct set of the values that it reads of a node, so it must depend on nothing else
// that changes, such as how often it has run.
func (v *Verdicts) Check(rule func(Node) *Rejection) {
	answers, partition := decide(v.batch, func(node Node) wit.Option[Rejection] {
		// A rule may return the same pointer each time, with other contents.
		if why := rule(node); why != nil {
			return wit.Some(*why)
		}
		return wit.None[Rejection]()
	})
	if partition != nil {
		v.rejectParts(partition, answers)
		return
	}
	for row, answer := range answers {
		if why, ok := answer.Get(); ok {
			v.Reject(v.batch.At(row), why)
		}
	}
}

// Reject rejects a node of the batch. One that is rejected again gathers the reasons.
func (v *Verdicts) Reject(node Node, why Rejection) {
	if node.nodes != v.batch {
		if node.nodes.parts != nil {
			panic("a rule rejects its node by returning a Rejection")
		}
		panic("only nodes of the batch that Filter was given can be rejected")
	}
	if v.rejections == nil {
		v.rejections = make([]int32, v.batch.Len())
	}
	v.unsent.add(cause{v.rejections[node.row], why.Reason, why.PreemptionMayHelp}, node.row)
	v.rejections[node.row]++
	if v.wantsDetail && why.Detail != "" {
		v.Raw.Detail(uint32(node.row), why.Detail)
	}
}

// RejectPod rejects the pod on every node. Its reason is shown once, and its detail never.
func (v *Verdicts) RejectPod(why Rejection) {
	v.Raw.RejectPod([]string{why.Reason}, why.PreemptionMayHelp)
}

func (v *Verdicts) rejectParts(partition *cluster.Partition, answers []wit.Option[Rejection]) {
	// Each row's reasons keep the order given.
	v.send()
	var rejected groups
	var details []wit.Tuple2[uint32, string]
	for part, answer := range answers {
		if why, ok := answer.Get(); ok {
			rejected.add(cause{0, why.Reason, why.PreemptionMayHelp}, part)
			if v.wantsDetail && why.Detail != "" {
				details = append(details, wit.Tuple2[uint32, string]{F0: uint32(part), F1: why.Detail})
			}
		}
	}
	for _, g := range rejected.list {
		v.Raw.RejectParts(partition, g.rows, []string{g.reason}, g.mayHelp)
	}
	if details != nil {
		v.Raw.DetailParts(partition, details)
	}
}

// send hands the host the rows that Reject has gathered.
func (v *Verdicts) send() {
	slices.SortStableFunc(v.unsent.list, func(a, b *group) int { return int(a.earlier - b.earlier) })
	for _, g := range v.unsent.list {
		v.Raw.Reject(g.rows, []string{g.reason}, g.mayHelp)
	}
	v.unsent = groups{}
}
