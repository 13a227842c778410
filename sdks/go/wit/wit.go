// Package wit holds the generic types in which the generated bindings express the contract.
package wit

// The tags of an [Option] and of a [Result].
const (
	OptionNone = 0
	OptionSome = 1
	ResultOk   = 0
	ResultErr  = 1
)

// Option is a value that may be absent. Its zero value is absent.
type Option[T any] struct {
	value   T
	present bool
}

// Some returns an Option that holds value.
func Some[T any](value T) Option[T] { return Option[T]{value, true} }

// None returns an Option that is absent.
func None[T any]() Option[T] { return Option[T]{} }

// Get returns the value, and whether there is one.
func (o Option[T]) Get() (T, bool) { return o.value, o.present }

// Some returns the value, which is the zero value if there is none.
func (o Option[T]) Some() T { return o.value }

// Tag returns OptionSome or OptionNone.
func (o Option[T]) Tag() uint8 {
	if o.present {
		return OptionSome
	}
	return OptionNone
}

// Result is the outcome of a hook.
type Result[T, E any] struct {
	value  T
	err    E
	failed bool
}

// Ok returns a Result that succeeded.
func Ok[T, E any](value T) Result[T, E] { return Result[T, E]{value: value} }

// Err returns a Result that failed.
func Err[T, E any](err E) Result[T, E] { return Result[T, E]{err: err, failed: true} }

// Ok returns the value of a Result that succeeded.
func (r Result[T, E]) Ok() T { return r.value }

// Err returns the error of a Result that failed.
func (r Result[T, E]) Err() E { return r.err }

// Tag returns ResultOk or ResultErr.
func (r Result[T, E]) Tag() uint8 {
	if r.failed {
		return ResultErr
	}
	return ResultOk
}

// Tuple2 is a pair.
type Tuple2[A, B any] struct {
	F0 A
	F1 B
}
