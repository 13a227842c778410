// Package abi gives the generated bindings their memory and handles.
//
// It stands in for the Bytecode Alliance's runtime module, so that a policy builds without downloading anything. An
// instance serves one call, so nothing that crosses the boundary is ever freed.
package abi

import (
	"runtime"
	"unsafe"
)

// Handle is the number by which the host knows a resource, or 0 once it has been given up.
type Handle struct{ number int32 }

// MakeHandle wraps a number that the host gave.
func MakeHandle(number int32) *Handle { return &Handle{number} }

// Set replaces the number.
func (h *Handle) Set(number int32) { h.number = number }

// Use returns the number. The host refuses 0.
func (h *Handle) Use() int32 { return h.number }

// Take returns the number and gives it up.
func (h *Handle) Take() int32 {
	number := h.number
	h.number = 0
	return number
}

// TakeOrNil is Take.
func (h *Handle) TakeOrNil() int32 { return h.Take() }

// The collector cannot see addresses that the host or a block holds, so every block stays listed here.
var blocks [][]uint64

// Allocate returns size bytes that are aligned for any value of the contract.
func Allocate(_ *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	block := make([]uint64, size/8+1)
	blocks = append(blocks, block)
	return unsafe.Pointer(&block[0])
}

// The WASI adapter asks for its stack and its state, 64 KiB each, while Go's own allocator is still starting.
var (
	early     [3 << 16]byte
	earlyUsed uintptr
	started   bool
)

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseMonotonicClock(paused bool)

func init() {
	started = true
	// Go's runtime may read this clock whenever it allocates, and no import may be called while the host is copying a
	// column in. The sandbox's clock stands still, so nothing is lost if the adapter repeats its last reading.
	pauseMonotonicClock(true)
}

//go:wasmexport cabi_realloc
//lint:ignore U1000 The host calls it.
func reallocate(old unsafe.Pointer, oldSize, align, size uintptr) unsafe.Pointer {
	var block unsafe.Pointer
	if started {
		block = Allocate(nil, size, align)
	} else {
		earlyUsed += -uintptr(unsafe.Pointer(&early[earlyUsed])) & (align - 1)
		block = unsafe.Pointer(&early[earlyUsed : earlyUsed+size+1][0])
		earlyUsed += size
	}
	if oldSize > 0 {
		copy(unsafe.Slice((*byte)(block), size), unsafe.Slice((*byte)(old), oldSize))
	}
	return block
}
