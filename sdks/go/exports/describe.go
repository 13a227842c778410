package exports

import (
	"encoding/json"
	"reflect"

	context "wasched.io/sdk/contract/wasched_policy_context"
	describer "wasched.io/sdk/contract/wasched_policy_describer_types"
	"wasched.io/sdk/internal/schema"
	"wasched.io/sdk/wasched"
	"wasched.io/sdk/wit"
)

// Describe is the export of that name.
func Describe(out *describer.Description) wit.Result[struct{}, string] {
	defer out.Drop()
	out.Name(Name)
	arguments, text, err := schema.Of(reflect.TypeOf(Policy))
	if err != nil {
		return wit.Err[struct{}](err.Error())
	}
	out.Arguments(text)
	if reader, ok := Policy.(wasched.KindReader); ok {
		for _, kind := range reader.Kinds() {
			out.NeedsKind(string(kind))
		}
	}
	// The host and Validate report arguments that are missing or do not unmarshal.
	if policy, ok := Policy.(wasched.Describer); ok && hasRequired(arguments) && readArguments() == nil {
		policy.Describe(out)
	}
	return wit.Ok[struct{}, string](struct{}{})
}

func hasRequired(arguments *schema.Schema) bool {
	var given any
	return json.Unmarshal([]byte(context.Args()), &given) == nil && arguments.HasRequired(given)
}
