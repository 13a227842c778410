package schema

import (
	"reflect"
	"slices"
	"strings"
)

// field is a field of a struct, or of one that it embeds, as encoding/json sees it.
type field struct {
	reflect.StructField
	key string
	// isQuoted says that the value comes inside a string, by the option "string".
	isQuoted bool
	// rank decides between fields that have the same key. The least wins.
	rank int
}

// fieldsOf returns the fields that encoding/json fills, in the order of their declarations. Of those that share a key
// the least deeply embedded wins, then the one whose tag names it, and otherwise none.
func fieldsOf(t reflect.Type) []field {
	all := declaredFields(t, nil)
	var visible []field
	for _, candidate := range all {
		rivals := 0
		for _, other := range all {
			if other.key == candidate.key && other.rank <= candidate.rank {
				rivals++
			}
		}
		if rivals == 1 {
			visible = append(visible, candidate)
		}
	}
	return visible
}

func declaredFields(t reflect.Type, embedders []reflect.Type) []field {
	if slices.Contains(embedders, t) {
		return nil
	}
	var fields []field
	for index := range t.NumField() {
		declared := t.Field(index)
		inner := declared.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedsStruct := declared.Anonymous && inner.Kind() == reflect.Struct
		tag := declared.Tag.Get("json")
		if tag == "-" || !declared.IsExported() && !embedsStruct {
			continue
		}
		key, options, _ := strings.Cut(tag, ",")
		if key == "" && embedsStruct {
			fields = append(fields, declaredFields(inner, append(embedders, t))...)
			continue
		}
		rank := 2 * len(embedders)
		if key == "" {
			key = declared.Name
			rank++
		}
		fields = append(fields, field{declared, key, slices.Contains(strings.Split(options, ","), "string"), rank})
	}
	return fields
}
