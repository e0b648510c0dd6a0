// calls STEP... calls (*Shop).Handle in ways that part a goroutine from its thread and its stack,
// and logs when each call began and ended.
package main

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"workloads/truth"
)

// Shop is what requests are made of.
type Shop struct{ stock sync.Mutex }

var (
	shop   Shop
	number int64
	kept   [][]*int
)

// Handle is the function to probe.
//
//go:noinline
func (shop *Shop) Handle(number int64, work func()) int64 {
	var room [1500]byte // More than a new goroutine's stack has left.
	opened(number)
	work()
	closed(number)
	return number + int64(room[number%1500])
}

//go:noinline
func opened(number int64) { runtime.KeepAlive(number) }

//go:noinline
func closed(number int64) { runtime.KeepAlive(number) }

func call(kind string, work func()) {
	own := atomic.AddInt64(&number, 1)
	fields := truth.Fields{"number": own, "kind": kind, "start_ns": truth.Now()}
	defer func() {
		_ = recover()
		fields["end_ns"] = truth.Now()
		truth.Log("call", fields)
	}()
	shop.Handle(own, func() {
		fields["entered_ns"] = truth.Now()
		work()
		fields["leaving_ns"] = truth.Now()
	})
}

func together(count int, work func()) {
	var all sync.WaitGroup
	for i := 0; i < count; i++ {
		all.Add(1)
		go func() {
			defer all.Done()
			work()
		}()
	}
	all.Wait()
}

//go:noinline
func grow(depth int) byte {
	var room [1000]byte
	if depth > 0 {
		room[depth%1000] = grow(depth - 1)
	}
	return room[depth%7]
}

//go:noinline
func nap() { time.Sleep(30 * time.Millisecond) }

//go:noinline
func forever() { <-make(chan bool) }

//go:noinline
func reckon() { truth.Spin(40) }

//go:noinline
func restock(holding, wanted chan bool) {
	shop.stock.Lock()
	holding <- true
	<-wanted
	truth.Spin(60)
	shop.stock.Unlock()
}

//go:noinline
func reserve() {
	shop.stock.Lock()
	defer shop.stock.Unlock()
}

//go:noinline
func decoy(stop *int32) {
	for atomic.LoadInt32(stop) == 0 {
		truth.Count(50000)
	}
}

var steps = map[string]func(){
	"many":    func() { together(20, func() { call("nap", nap) }) },
	"grow":    func() { together(3, func() { call("grow", func() { grow(300) }) }) },
	"recurse": func() { call("recurse", func() { shop.Handle(0, nap) }) },
	"panic": func() {
		call("panic", func() { panic("planted") })
		call("nap", nap)
	},
	"exit":   func() { together(1, func() { call("exit", runtime.Goexit) }) },
	"reckon": func() { together(1, func() { call("reckon", reckon) }) },
	"nap":    func() { together(1, func() { call("nap", nap) }) },
	"lock": func() {
		holding, wanted := make(chan bool), make(chan bool)
		go restock(holding, wanted)
		<-holding
		together(1, func() {
			call("lock", func() {
				close(wanted)
				reserve()
			})
		})
	},
	"hang": func() {
		go call("hang", forever)
		truth.WaitForGo()
	},
	"heap": func() {
		for i := 0; i < 2000; i++ {
			kept = append(kept, make([]*int, 4000))
		}
	},
	"collect": func() { together(1, func() { call("collect", runtime.GC) }) },
}

func main() {
	var stop int32
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	truth.WaitForGo()
	for _, step := range os.Args[1:] {
		if step == "decoy" {
			go decoy(&stop)
		} else {
			steps[step]()
		}
	}
	atomic.StoreInt32(&stop, 1)
	runtime.ReadMemStats(&after)
	truth.Log("total", truth.Fields{"collections": after.NumGC - before.NumGC,
		"paused_ns": after.PauseTotalNs - before.PauseTotalNs})
}
