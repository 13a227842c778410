package wasched

import types "wasched.io/sdk/contract/wasched_policy_types"

// Node is one row of [Nodes]. Each method fetches its whole column the first time that any row asks.
// Amounts are in millicores for cpu, and in whole units for other resources.
//
// In a rule of [Verdicts.Check] or [Nodes.ScoreBy], it stands for all the nodes that share what the rule has read. Such
// a Node panics if it is read after its rule has returned.
type Node struct {
	nodes *Nodes
	row   int
}

// Row returns the node's index into the columns of its Nodes. A rule that reads it runs for every node.
func (n Node) Row() int {
	if parts := n.source().parts; parts != nil {
		return parts.currentRow()
	}
	return n.row
}

// Name returns the node's name. A rule that reads it runs for every node.
func (n Node) Name() string {
	nodes := n.source()
	if nodes.names == nil {
		nodes.parts.splitByRow()
		nodes.names = nodes.Raw.Names()
	}
	return nodes.names[n.row]
}

// Taints returns the node's taints.
func (n Node) Taints() []Taint {
	nodes := n.source()
	if nodes.taints == nil {
		nodes.parts.splitByField("/spec/taints")
		column := nodes.Raw.Taints()
		nodes.taints = &column
	}
	return nodes.taints.Values[nodes.taints.Index[n.row]]
}

// Label returns the value of a label, and whether the node has it.
func (n Node) Label(key string) (string, bool) {
	nodes := n.source()
	column := nodes.labels.find(key)
	if column == nil {
		nodes.parts.splitByLabel(key)
		column = nodes.labels.add(key, nodes.Raw.Label(key))
	}
	return n.text(column)
}

// HasLabel reports whether the node has a label with this value.
func (n Node) HasLabel(key, value string) bool {
	found, ok := n.Label(key)
	return ok && found == value
}

// Annotation returns the value of an annotation, and whether the node has it.
func (n Node) Annotation(key string) (string, bool) {
	nodes := n.source()
	column := nodes.annotations.find(key)
	if column == nil {
		nodes.parts.splitByField("/metadata/annotations/" + EscapeKey(key))
		column = nodes.annotations.add(key, nodes.Raw.Annotation(key))
	}
	return n.text(column)
}

// Field returns any field, by JSON Pointer: a string as itself, other values as JSON.
func (n Node) Field(pointer string) (string, bool) {
	nodes := n.source()
	column := nodes.fields.find(pointer)
	if column == nil {
		nodes.parts.splitByField(pointer)
		column = nodes.fields.add(pointer, nodes.Raw.Field(pointer))
	}
	return n.text(column)
}

// FieldJSON is like [Node.Field], but a string keeps its quotes, so that "8" and 8 can be told apart.
func (n Node) FieldJSON(pointer string) (string, bool) {
	nodes := n.source()
	column := nodes.jsonFields.find(pointer)
	if column == nil {
		nodes.parts.splitByField(pointer)
		column = nodes.jsonFields.add(pointer, nodes.Raw.FieldJson(pointer))
	}
	return n.text(column)
}

// Published returns what another policy says of the node, and whether it says anything. The policy's [Describer] must
// call NeedsPublished(key).
func (n Node) Published(key string) (string, bool) {
	nodes := n.source()
	column := nodes.published.find(key)
	if column == nil {
		nodes.parts.splitByPublished(key)
		column = nodes.published.add(key, nodes.Raw.Published(key))
	}
	return n.text(column)
}

// Allocatable returns how much of a resource the node offers to pods.
func (n Node) Allocatable(resource string) int64 {
	nodes := n.source()
	column := nodes.allocatable.find(resource)
	if column == nil {
		nodes.parts.splitByAllocatable(resource)
		column = nodes.allocatable.add(resource, nodes.Raw.Allocatable(resource))
	}
	return (*column)[n.row]
}

// Requested returns how much of a resource the node's residents request.
func (n Node) Requested(resource string) int64 {
	nodes := n.source()
	column := nodes.requested.find(resource)
	if column == nil {
		nodes.parts.splitByRequested(resource)
		column = nodes.requested.add(resource, nodes.Raw.Requested(resource))
	}
	return (*column)[n.row]
}

// Count returns how many of pods are on the node.
func (n Node) Count(pods Pods) int {
	nodes := n.source()
	column := nodes.counts.find(pods.key)
	if column == nil {
		query := pods.Query()
		nodes.parts.splitByCount(pods.key, query)
		column = nodes.counts.add(pods.key, nodes.Raw.CountPods(query))
	}
	return int((*column)[n.row])
}

// source returns the Nodes to read from. A part that has been decided is not split again, so a later read of it would
// give its first node's value as that of them all.
func (n Node) source() *Nodes {
	if parts := n.nodes.parts; parts != nil && parts.current != n.row {
		panic("a rule's node was read after the rule had returned; to keep nodes, range over Nodes.Each")
	}
	return n.nodes
}

func (n Node) text(column *types.TextColumn) (string, bool) {
	return column.Values[column.Index[n.row]].Get()
}
