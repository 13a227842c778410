package wasched

import (
	"slices"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
)

// Up to this many nodes, the calls to the host that a partition takes cost more than they save.
const fewNodes = 4

// noPart is the current part once the rule has decided them all.
const noPart = -1

// parts is a partition of some nodes while a rule goes through it. Each column that the rule reads splits it.
// Splitting a nil *parts does nothing, so a Node reads alike inside a rule and outside.
type parts struct {
	// partition is nil if the nodes are few. Each row is then a part.
	partition *cluster.Partition
	whole     *cluster.Nodes
	rows      int
	count     int
	// current is the part that the rule is deciding. Those before it are never split again.
	current int
	splitBy []split
	// firstRows holds each part's first row, once every row that is left has a part of its own.
	firstRows []int
}

// split names a column that the parts have been split by.
type split struct{ read, key string }

// decide applies rule once for each set of nodes that it cannot tell apart. The answers go by part, or by row if there
// is no partition.
func decide[T any](nodes *Nodes, rule func(Node) T) ([]T, *cluster.Partition) {
	rows := nodes.Len()
	p := &parts{whole: nodes.Raw, rows: rows, count: rows}
	if rows > fewNodes {
		p.partition = cluster.MakePartition(nodes.Raw)
		p.count = 1
	}
	answers := make([]T, 0, p.count)
	for len(answers) < p.count {
		firsts := &Nodes{Raw: nodes.Raw, parts: p}
		if p.partition != nil {
			firsts.Raw = p.partition.Firsts()
		}
		// Parts that this round's splits add get their turn in the next.
		for known := p.count; len(answers) < known; {
			p.current = len(answers)
			answers = append(answers, rule(Node{firsts, p.current}))
		}
	}
	p.current = noPart
	return answers, p.partition
}

// begin notes a split, and reports whether it has yet to be made.
func (p *parts) begin(column split) bool {
	if p == nil || p.partition == nil || slices.Contains(p.splitBy, column) {
		return false
	}
	p.splitBy = append(p.splitBy, column)
	return true
}

func (p *parts) splitByLabel(key string) {
	if p.begin(split{"label", key}) {
		p.count = int(p.partition.SplitByLabel(uint32(p.current), key))
	}
}

func (p *parts) splitByField(pointer string) {
	if p.begin(split{"field", pointer}) {
		p.count = int(p.partition.SplitByField(uint32(p.current), pointer))
	}
}

func (p *parts) splitByAllocatable(resource string) {
	if p.begin(split{"allocatable", resource}) {
		p.count = int(p.partition.SplitByAllocatable(uint32(p.current), resource))
	}
}

func (p *parts) splitByRequested(resource string) {
	if p.begin(split{"requested", resource}) {
		p.count = int(p.partition.SplitByRequested(uint32(p.current), resource))
	}
}

func (p *parts) splitByCount(key string, query *cluster.PodQuery) {
	if p.begin(split{"count", key}) {
		p.count = int(p.partition.SplitByCount(uint32(p.current), query))
	}
}

func (p *parts) splitByPublished(key string) {
	if p.begin(split{"published", key}) {
		values := make([]int64, p.rows)
		for row, value := range p.whole.Published(key).Index {
			values[row] = int64(value)
		}
		p.count = int(p.partition.SplitByValues(uint32(p.current), values))
	}
}

func (p *parts) splitByRow() {
	if p.begin(split{"row", ""}) {
		rows := make([]int64, p.rows)
		for row := range rows {
			rows[row] = int64(row)
		}
		p.count = int(p.partition.SplitByValues(uint32(p.current), rows))
	}
}

// currentRow gives every row that is left a part of its own, and returns the row of the current part.
func (p *parts) currentRow() int {
	if p.partition == nil {
		return p.current
	}
	if p.firstRows == nil {
		p.splitByRow()
		p.firstRows = make([]int, p.count)
		for row, part := range slices.Backward(p.partition.Index()) {
			p.firstRows[part] = row
		}
	}
	return p.firstRows[p.current]
}
