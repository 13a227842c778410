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

	names                       []string
	taints                      *types.TaintColumn
	labels, annotations, fields columns[types.TextColumn]
	allocatable, requested      columns[[]int64]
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

// Scores applies a rule about one node to every row.
func (n *Nodes) Scores(rule func(Node) int) []int {
	scores := make([]int, n.Len())
	for row := range scores {
		scores[row] = rule(Node{n, row})
	}
	return scores
}

// Node is one row of [Nodes]. Each method fetches its whole column the first time that any row asks.
// Amounts are in millicores for cpu, and in whole units for other resources.
type Node struct {
	nodes *Nodes
	row   int
}

// Row returns the node's index into the columns of its Nodes.
func (n Node) Row() int { return n.row }

// Name returns the node's name.
func (n Node) Name() string {
	if n.nodes.names == nil {
		n.nodes.names = n.nodes.Raw.Names()
	}
	return n.nodes.names[n.row]
}

// Taints returns the node's taints.
func (n Node) Taints() []Taint {
	if n.nodes.taints == nil {
		column := n.nodes.Raw.Taints()
		n.nodes.taints = &column
	}
	return n.nodes.taints.Values[n.nodes.taints.Index[n.row]]
}

// Label returns the value of a label, and whether the node has it.
func (n Node) Label(key string) (string, bool) {
	return n.text(n.nodes.labels.get(n.nodes.Raw, key, (*cluster.Nodes).Label))
}

// Annotation returns the value of an annotation, and whether the node has it.
func (n Node) Annotation(key string) (string, bool) {
	return n.text(n.nodes.annotations.get(n.nodes.Raw, key, (*cluster.Nodes).Annotation))
}

// Field returns any field, by JSON Pointer: a string as itself, other values as JSON.
func (n Node) Field(pointer string) (string, bool) {
	return n.text(n.nodes.fields.get(n.nodes.Raw, pointer, (*cluster.Nodes).Field))
}

// Allocatable returns how much of a resource the node offers to pods.
func (n Node) Allocatable(resource string) int64 {
	return (*n.nodes.allocatable.get(n.nodes.Raw, resource, (*cluster.Nodes).Allocatable))[n.row]
}

// Requested returns how much of a resource the node's residents request.
func (n Node) Requested(resource string) int64 {
	return (*n.nodes.requested.get(n.nodes.Raw, resource, (*cluster.Nodes).Requested))[n.row]
}

func (n Node) text(column *types.TextColumn) (string, bool) {
	return column.Values[column.Index[n.row]].Get()
}

// columns is a list rather than a map: a rule uses few keys, and hashing one for each node would cost more.
type columns[T any] []keyed[T]

type keyed[T any] struct {
	key    string
	column *T
}

func (c *columns[T]) get(raw *cluster.Nodes, key string, fetch func(*cluster.Nodes, string) T) *T {
	for _, known := range *c {
		if known.key == key {
			return known.column
		}
	}
	column := fetch(raw, key)
	*c = append(*c, keyed[T]{key, &column})
	return &column
}
