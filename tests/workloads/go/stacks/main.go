// stacks works in each kind of place that a Go stack can end in. Before each, it logs the runtime's
// own account of how it got there.
package main

/*
void call_back(void);
void count_in_c(void);
*/
import "C"

import (
	"crypto/sha256"
	"syscall"
	"time"

	"workloads/truth"
)

const turn = 60 * 1e6

var sink []byte

// Cart has methods of both kinds.
type Cart struct{ items []func() }

type totaller interface {
	Total(name string, work func())
}

//go:noinline
func repeat(name string, work func()) {
	truth.Log("stack", truth.Fields{"name": name, "callers": truth.Callers()})
	for end := truth.Now() + turn; truth.Now() < end; {
		work()
	}
}

func (cart *Cart) price(name string, work func()) { repeat(name, work) }

// Total is reached through a wrapper that the compiler makes.
func (cart Cart) Total(name string, work func()) { cart.price(name, work) }

//go:noinline
func each[T totaller](carts []T, name string, work func()) {
	for _, cart := range carts {
		cart.Total(name, work)
	}
}

//go:noinline
func descend(depth int, name string, work func()) {
	var room [200]byte
	if depth > 0 {
		descend(depth-1, name, work)
	} else {
		each([]totaller{&Cart{}}, name, work)
	}
	sink[0] = room[depth%len(room)]
}

//export calledBack
func calledBack() { repeat("callback", inGo) }

//go:noinline
func inGo() { truth.Count(100000) }

//go:noinline
func inAssembly() { sha256.Sum256(sink) }

//go:noinline
func inC() { C.count_in_c() }

//go:noinline
func inVdso() {
	for i := 0; i < 1000; i++ {
		time.Now()
	}
}

//go:noinline
func onSystemStack() {
	for i := 0; i < 100; i++ {
		sink = make([]byte, 40000)
	}
}

func serve(done chan<- bool) {
	descend(0, "go", inGo)
	descend(1, "assembly", inAssembly)
	descend(2, "c", inC)
	descend(3, "vdso", inVdso)
	descend(4, "system", onSystemStack)
	descend(100, "deep", inGo)
	C.call_back()
	done <- true
}

func main() {
	sink = make([]byte, 1<<16)
	done := make(chan bool)
	truth.WaitForGo()
	syscall.Getppid()
	go serve(done)
	<-done
	truth.Log("done", truth.Fields{})
}
