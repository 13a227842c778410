package wasched

import (
	"iter"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	types "wasched.io/sdk/contract/wasched_policy_types"
)

// Nodes is some nodes of the cluster.
type Nodes struct {
	// Raw is the contract's nodes, for whole columns and for every read that Node lacks.
	Raw *cluster.Nodes

	// parts is set if each row stands for a part that a rule is deciding.
	parts *parts

	names                                   []string
	taints                                  *types.TaintColumn
	labels, annotations, fields, jsonFields columns[types.TextColumn]
	published                               columns[types.TextColumn]
	allocatable, requested                  columns[[]int64]
	counts                                  columns[[]uint32]
}

// AllNodes returns the whole cluster, sorted by name, for rules that span nodes.
func AllNodes() *Nodes { return &Nodes{Raw: cluster.NodesAll()} }

// Len returns the number of rows.
func (n *Nodes) Len() int { return int(n.Raw.Len()) }

// At returns one row. Reading from it panics if there is no such row.
func (n *Nodes) At(row int) Node { return Node{n, row} }

// Each yields every row, in order.
func (n *Nodes) Each() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for row := range n.Len() {
			if !yield(Node{n, row}) {
				return
			}
		}
	}
}

// columns is a list rather than a map: a rule uses few keys, and hashing one for each node would cost more.
type columns[T any] []keyed[T]

type keyed[T any] struct {
	key    string
	column *T
}

// find returns nil for a column that has not been fetched.
func (c columns[T]) find(key string) *T {
	for _, known := range c {
		if known.key == key {
			return known.column
		}
	}
	return nil
}

func (c *columns[T]) add(key string, column T) *T {
	*c = append(*c, keyed[T]{key, &column})
	return &column
}
