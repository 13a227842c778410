// Package schema describes, as a JSON Schema, what encoding/json unmarshals into a type.
//
// The host refuses arguments that do not fit the schema, so it allows all that encoding/json does: null for any value,
// and names in any case. Only a field's tag wasched makes it stricter.
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

const (
	// The host takes no longer schema.
	maxBytes = 64 << 10
	// Values that lie deeper are left to encoding/json. A type that is used in many places is spelt out in each.
	maxDepth = 8
)

// Schema holds the keywords that a Go type gives rise to. Its zero value allows everything.
type Schema struct {
	// Type is one name, or a list of them.
	Type                 any                `json:"type,omitempty"`
	Description          string             `json:"description,omitempty"`
	Minimum              *int               `json:"minimum,omitempty"`
	Items                *Schema            `json:"items,omitempty"`
	Properties           map[string]*Schema `json:"properties,omitempty"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties *Schema            `json:"additionalProperties,omitempty"`
}

// Of returns the schema of a policy's type, and its text. A schema that would be too long has fewer levels.
func Of(policy reflect.Type) (*Schema, string, error) {
	for depth := maxDepth; ; depth-- {
		schema, err := describe(policy, false, nil, depth)
		if err != nil {
			return nil, "", err
		}
		text, err := json.Marshal(schema)
		if err != nil || len(text) <= maxBytes {
			return schema, string(text), err
		}
	}
}

// HasRequired reports whether a value that was unmarshalled into an any has every required field, at every level.
func (s *Schema) HasRequired(value any) bool {
	if s == nil {
		return true
	}
	switch value := value.(type) {
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !s.Items.HasRequired(item) })
	case map[string]any:
		for name, member := range value {
			if !s.Properties[name].HasRequired(member) || !s.AdditionalProperties.HasRequired(member) {
				return false
			}
		}
		return !slices.ContainsFunc(s.Required, func(name string) bool { return value[name] == nil })
	}
	return true
}

// describe returns the schema of a type that lies within the types outer.
func describe(t reflect.Type, allowsNull bool, outer []reflect.Type, depth int) (*Schema, error) {
	schema := &Schema{}
	if len(outer) >= depth || slices.Contains(outer, t) || hasOwnSyntax(t) {
		return schema, nil
	}
	outer = append(outer, t)
	var name string
	var err error
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem(), allowsNull, outer, depth+1)
	case reflect.Bool:
		name = "boolean"
	case reflect.String:
		name = "string"
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		name = "integer"
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		name = "integer"
		schema.Minimum = new(int)
	case reflect.Float32, reflect.Float64:
		name = "number"
	case reflect.Array:
		// Items beyond the array's length are dropped unread, so they may be anything.
		name = "array"
	case reflect.Slice:
		name = "array"
		schema.Items, err = describe(t.Elem(), true, outer, depth)
	case reflect.Map:
		name = "object"
		schema.AdditionalProperties, err = describe(t.Elem(), true, outer, depth)
	case reflect.Struct:
		name = "object"
		err = schema.addFields(t, outer, depth)
	default:
		return schema, nil
	}
	schema.Type = name
	if allowsNull {
		schema.Type = []string{name, "null"}
	}
	return schema, err
}

func (s *Schema) addFields(t reflect.Type, outer []reflect.Type, depth int) error {
	s.Properties = map[string]*Schema{}
	for _, field := range fieldsOf(t) {
		presence := field.Tag.Get("wasched")
		switch presence {
		case "required":
			s.Required = append(s.Required, field.key)
		case "optional", "":
		default:
			return fmt.Errorf(`the tag wasched of %s.%s is %q; write "required" or "optional"`, t, field.Name, presence)
		}
		property := &Schema{}
		if !field.isQuoted {
			var err error
			if property, err = describe(field.Type, presence == "", outer, depth); err != nil {
				return err
			}
		}
		property.Description = field.Tag.Get("description")
		s.Properties[field.key] = property
	}
	return nil
}

// hasOwnSyntax reports whether a type's kind does not show what it is unmarshalled from.
func hasOwnSyntax(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) ||
		t == reflect.TypeFor[json.Number]() ||
		t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}
