// Package truth is what the Go workloads share: their log, their clock and their work.
package truth

import (
	"encoding/json"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// Fields are what a line of the log holds.
type Fields map[string]any

// Log writes one line of JSON.
func Log(event string, fields Fields) {
	fields["event"] = event
	line, _ := json.Marshal(fields)
	os.Stdout.Write(append(line, '\n'))
}

// Now is CLOCK_MONOTONIC, in nanoseconds.
func Now() int64 {
	const monotonic = 1
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, monotonic, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

// WaitForGo logs "ready", and waits for a line or the end of standard input.
func WaitForGo() {
	Log("ready", Fields{})
	for next := []byte{0}; next[0] != '\n'; {
		if count, _ := os.Stdin.Read(next); count == 0 {
			return
		}
	}
}

// Callers is the runtime's own account of the stack, from its caller's caller outwards.
func Callers() []Fields {
	addresses := make([]uintptr, 1024)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(3, addresses)])
	var stack []Fields
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		stack = append(stack, Fields{"function": frame.Function, "file": frame.File, "line": frame.Line})
	}
	return stack
}

// Count keeps a CPU busy for about so many nanoseconds.
//
//go:noinline
func Count(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum = sum*31 + i
	}
	return sum
}

// Spin keeps a CPU busy until so many milliseconds have passed.
//
//go:noinline
func Spin(milliseconds int) {
	for end := Now() + int64(milliseconds)*1e6; Now() < end; {
		Count(50000)
	}
}
