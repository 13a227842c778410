package wasched

import (
	"encoding/json"
	"fmt"
	"strings"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	types "wasched.io/sdk/contract/wasched_policy_types"
)

// Object is a ConfigMap, a class, a custom resource or any other one object. If it does not exist, all its fields are
// absent.
//
//	currency, ok := wasched.GetObject("ConfigMap", "ops", "prices").Data("currency")
type Object struct {
	row *cluster.Objects
	// title is for messages, such as "ConfigMap ops/prices".
	title string
}

// GetObject returns the object of this name. The namespace is empty for a kind that has none.
func GetObject(kind, namespace, name string) Object {
	row := cluster.ObjectsGet(kind, []types.ObjectName{{Namespace: namespace, Name: name}})
	return Object{row, kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")}
}

// Exists reports whether there is such an object.
func (o Object) Exists() bool { return o.row.Exists()[0] }

// Field returns any field, by JSON Pointer: a string as itself, other values as JSON.
func (o Object) Field(pointer string) (string, bool) { return o.row.Text(pointer).Values[0].Get() }

// JSON unmarshals a field of any type into target, and reports whether the object has it. The error names the object
// and the field.
func (o Object) JSON(pointer string, target any) (bool, error) {
	text, ok := o.row.FieldJson(pointer).Values[0].Get()
	if !ok {
		return false, nil
	}
	if err := json.Unmarshal([]byte(text), target); err != nil {
		return true, fmt.Errorf("%s, %s: %w", o.title, pointer, err)
	}
	return true, nil
}

// Quantity returns a field read as a quantity and rounded up, and whether it is there and is a quantity.
func (o Object) Quantity(pointer string) (int64, bool) { return o.row.Quantity(pointer)[0].Get() }

// Label returns the value of a label, and whether the object has it.
func (o Object) Label(key string) (string, bool) {
	return o.Field("/metadata/labels/" + EscapeKey(key))
}

// Annotation returns the value of an annotation, and whether the object has it.
func (o Object) Annotation(key string) (string, bool) {
	return o.Field("/metadata/annotations/" + EscapeKey(key))
}

// Data returns the value of one key of a ConfigMap, and whether it has the key.
func (o Object) Data(key string) (string, bool) { return o.Field("/data/" + EscapeKey(key)) }

// EscapeKey makes one segment of a JSON Pointer from a key that may hold / or ~.
func EscapeKey(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}
