// Package exports joins a policy to the generated exports. Only the main package that wasched writes uses it.
package exports

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	cluster "wasched.io/sdk/contract/wasched_policy_cluster"
	context "wasched.io/sdk/contract/wasched_policy_context"
	grouper "wasched.io/sdk/contract/wasched_policy_grouper_types"
	predicate "wasched.io/sdk/contract/wasched_policy_predicate_types"
	proposer "wasched.io/sdk/contract/wasched_policy_proposer_types"
	"wasched.io/sdk/internal/link"
	"wasched.io/sdk/wasched"
	"wasched.io/sdk/wit"
)

var (
	// Policy points to the zero value of the policy's type.
	Policy any
	// Name is the last part of the module's path.
	Name string
	// Hooks names the methods that the build found.
	Hooks []string
)

// Filter is the export of that name. Like the others, it must give back what it was lent before it returns.
func Filter(pod *cluster.Pod, batch *cluster.Nodes, out *predicate.Verdicts) wit.Result[struct{}, string] {
	defer pod.Drop()
	defer batch.Drop()
	defer out.Drop()
	return run(func() (struct{}, error) { return struct{}{}, link.Filter(Policy, pod, batch, out) })
}

// Score is the export of that name.
func Score(pod *cluster.Pod, feasible *cluster.Nodes) wit.Result[wit.Option[[]uint8], string] {
	defer pod.Drop()
	defer feasible.Drop()
	return run(func() (wit.Option[[]uint8], error) {
		scores, err := Policy.(wasched.Scorer).Score(pod, &wasched.Nodes{Raw: feasible})
		if err != nil || scores == nil {
			return wit.None[[]uint8](), err
		}
		bytes, err := narrow(scores)
		return wit.Some(bytes), err
	})
}

// Reserve is the export of that name.
func Reserve(pod *cluster.Pod, chosen *cluster.Nodes, out *wasched.Effects) wit.Result[struct{}, string] {
	defer pod.Drop()
	defer chosen.Drop()
	defer out.Drop()
	return run(func() (struct{}, error) {
		nodes := &wasched.Nodes{Raw: chosen}
		return struct{}{}, Policy.(wasched.Reserver).Reserve(pod, nodes.At(0), out)
	})
}

// Assign is the export of that name.
func Assign(pod *cluster.Pod, out *grouper.Membership) wit.Result[struct{}, string] {
	defer pod.Drop()
	defer out.Drop()
	return run(func() (struct{}, error) {
		return struct{}{}, Policy.(wasched.Grouper).AssignGroup(pod, &wasched.Membership{Raw: out})
	})
}

// Propose is the export of that name.
func Propose(pod *cluster.Pod, batch *cluster.Nodes, out *proposer.Proposals) wit.Result[struct{}, string] {
	defer pod.Drop()
	defer batch.Drop()
	defer out.Drop()
	return run(func() (struct{}, error) { return struct{}{}, link.Propose(Policy, pod, batch, out) })
}

// Validate is the export of that name.
func Validate() wit.Result[struct{}, string] {
	return run(func() (struct{}, error) {
		// The build sees only the methods that Policy declares, and not those of a type that it embeds.
		_, filters := Policy.(wasched.Predicate)
		_, scores := Policy.(wasched.Scorer)
		_, reserves := Policy.(wasched.Reserver)
		_, groups := Policy.(wasched.Grouper)
		_, proposes := Policy.(wasched.Proposer)
		hooks := map[string]bool{
			"Filter": filters, "Score": scores, "Reserve": reserves, "AssignGroup": groups, "ProposeDomains": proposes,
		}
		for hook, implemented := range hooks {
			if implemented && !slices.Contains(Hooks, hook) {
				return struct{}{}, fmt.Errorf("%s would never be called; declare it on %s itself", hook, reflect.TypeOf(Policy).Elem())
			}
		}
		if validator, ok := Policy.(wasched.Validator); ok {
			return struct{}{}, validator.Validate()
		}
		return struct{}{}, nil
	})
}

// Derive is the export of that name.
func Derive(key string) wit.Result[[]uint8, string] {
	return run(func() ([]uint8, error) {
		deriver, ok := Policy.(wasched.Deriver)
		if !ok {
			return nil, errors.New("wasched.Derived needs the method Derive(key string) ([]byte, error)")
		}
		return deriver.Derive(key)
	})
}

func readArguments() error {
	decoder := json.NewDecoder(strings.NewReader(context.Args()))
	decoder.DisallowUnknownFields()
	return decoder.Decode(Policy)
}

func run[T any](hook func() (T, error)) wit.Result[T, string] {
	if err := readArguments(); err != nil {
		return wit.Err[T](strings.TrimPrefix(err.Error(), "json: "))
	}
	answer, err := hook()
	if err != nil {
		return wit.Err[T](strings.ToValidUTF8(err.Error(), "\uFFFD"))
	}
	return wit.Ok[T, string](answer)
}
