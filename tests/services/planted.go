// A service on net/http with the planted causes that tests/kernel/test_runtime_causes.py describes.
package main

import (
	"fmt"
	"io"
	"log"
	"math/rand"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const convoy = 20

var (
	catalogue, journal, unrelated sync.Mutex
	prices                        sync.RWMutex
	crossing                      sync.WaitGroup
	wanted                        = make(chan bool, convoy)
	block                         = make([]byte, 1<<20)
	holes                         []byte
	kept                          []*byte
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func after(ms int) time.Time { return time.Now().Add(time.Duration(ms) * time.Millisecond) }

func spin(ms int) {
	for end := after(ms); time.Now().Before(end); {
		for i := 0; i < 10000; i++ {
			runtime.KeepAlive(i)
		}
	}
}

func runDecoy() {
	for {
		unrelated.Lock()
		spin(2)
		unrelated.Unlock()
		time.Sleep(8 * time.Millisecond)
	}
}

func rebuildIndex(ms int) { spin(ms) }

func flushJournal() {
	file := must(os.OpenFile("planted.journal", os.O_RDWR, 0))
	must(file.Write(block))
	must(0, file.Sync())
	file.Close()
}

// Returns once another goroutine has the lock. That works when so many waiters want it.
func hold(lock sync.Locker, waiters int, work func()) {
	held := make(chan bool)
	go func() {
		lock.Lock()
		defer lock.Unlock()
		close(held)
		for i := 0; i < waiters; i++ {
			<-wanted
		}
		work()
	}()
	<-held
}

func passThrough(lock sync.Locker) {
	wanted <- true
	lock.Lock()
	defer lock.Unlock()
}

func onCpu(ms int) { spin(ms) }

func onMutex(ms int) {
	hold(&catalogue, 1, func() { rebuildIndex(ms) })
	passThrough(&catalogue)
}

func onRwlock(ms int) {
	hold(&prices, 1, func() { rebuildIndex(ms) })
	passThrough(prices.RLocker())
}

func onCondition(ms int) {
	condition := sync.NewCond(new(sync.Mutex))
	condition.L.Lock()
	go func() {
		condition.L.Lock()
		rebuildIndex(ms)
		condition.L.Unlock()
		condition.Signal()
	}()
	condition.Wait()
}

type fileLock struct{ file *os.File }

func (lock *fileLock) Lock() {
	lock.file = must(os.Open("planted.lock"))
	for syscall.Flock(int(lock.file.Fd()), syscall.LOCK_EX) != nil {
	}
}

func (lock *fileLock) Unlock() { lock.file.Close() }

func onFlock(ms int) {
	hold(new(fileLock), 1, func() { rebuildIndex(ms) })
	passThrough(new(fileLock))
}

func onChain(int) {
	hold(&catalogue, 1, func() {
		hold(&journal, 1, flushJournal)
		passThrough(&journal)
	})
	passThrough(&catalogue)
}

func onHold(ms int) { hold(&catalogue, convoy, func() { rebuildIndex(ms) }) }

func onConvoy(int) { passThrough(&catalogue) }

func ask(network, address string) {
	peer := must(net.Dial(network, address))
	must(io.WriteString(peer, "GET / HTTP/1.0\r\n\r\n"))
	must(peer.Read(make([]byte, 1000)))
	peer.Close()
}

func onTcp(port int) { ask("tcp", "127.0.0.1:"+strconv.Itoa(port)) }

func onUnix(int) { ask("unix", "planted.sock") }

func onLibrary(port int) { must(http.Get("http://127.0.0.1:" + strconv.Itoa(port))).Body.Close() }

func onMap(int) {
	file := must(os.Open("planted.holes"))
	for i := 0; i < 800; i++ {
		holes = must(syscall.Mmap(int(file.Fd()), 0, int(must(file.Stat()).Size()),
			syscall.PROT_READ, syscall.MAP_SHARED))
	}
	must(0, syscall.Madvise(holes, syscall.MADV_RANDOM))
}

func onMemory(ms int) {
	for end := after(ms); time.Now().Before(end); {
		block[0] |= holes[rand.Intn(len(holes))]
	}
}

func onChild(ms int) { must(0, exec.Command("sleep", strconv.Itoa(ms)+"e-3").Run()) }

func onPipe(int) {
	orders := must(os.Open("planted.fifo"))
	fmt.Println(`{"event": "waiting"}`)
	must(orders.Read(make([]byte, 1)))
	orders.Close()
}

func onSleep(ms int) { time.Sleep(time.Duration(ms) * time.Millisecond) }

func onStopped(int) {
	fmt.Println(`{"event": "waiting"}`)
	for syscall.Access("planted.go", 0) != nil {
		spin(1)
	}
}

func onGc(ms int) {
	// Much to mark, and little to sweep: runtime.GC yields after each span that it sweeps.
	if kept == nil {
		kept = make([]*byte, 4<<20)
		for i := range kept {
			kept[i] = &block[i%len(block)]
		}
	}
	for end := after(ms); time.Now().Before(end); {
		runtime.GC()
	}
}

func cross(first, second sync.Locker) {
	first.Lock()
	crossing.Done()
	crossing.Wait()
	second.Lock()
}

func onForward(int) { cross(&catalogue, &journal) }

func onReverse(int) { cross(&journal, &catalogue) }

var routes = map[string]func(int){
	"/cpu": onCpu, "/mutex": onMutex, "/rwlock": onRwlock, "/condition": onCondition,
	"/flock": onFlock, "/chain": onChain, "/hold": onHold, "/convoy": onConvoy, "/tcp": onTcp,
	"/unix": onUnix, "/library": onLibrary, "/download": spin, "/map": onMap, "/memory": onMemory,
	"/child": onChild, "/pipe": onPipe, "/sleep": onSleep, "/stopped": onStopped, "/gc": onGc,
	"/forward": onForward, "/reverse": onReverse,
}

func serve(reply http.ResponseWriter, request *http.Request) {
	if route := routes[request.URL.Path]; route != nil {
		began := time.Now()
		route(must(strconv.Atoi(request.URL.RawQuery)))
		fmt.Printf(`{"event": "served", "ns": %d}`+"\n", time.Since(began))
	}
	body := []byte("ok")
	if request.URL.Path == "/download" {
		body = make([]byte, 8<<20)
	}
	reply.Header().Set("Content-Length", strconv.Itoa(len(body)))
	reply.Write(body)
}

// The argument is an address.
func main() {
	crossing.Add(2)
	go runDecoy()
	go runDecoy()
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(serve)))
}
