// A service on net/http, with the routes that tests/support/web_servers.py lists.
package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	catalogue sync.Mutex
	waiters   int32
	indexing  = make(chan bool)
	holding   sync.Once
	kept      [][]*int
)

func argument(request *http.Request, name string) int {
	number, _ := strconv.Atoi(request.URL.Query().Get(name))
	return number
}

func spin(ms int) {
	for end := time.Now().Add(time.Duration(ms) * time.Millisecond); time.Now().Before(end); {
		for i := 0; i < 10000; i++ {
			runtime.KeepAlive(i)
		}
	}
}

func busy() {
	for {
		spin(3)
		time.Sleep(3 * time.Millisecond)
	}
}

func rebuildIndex(ms int) { spin(ms) }

// It holds its thread, as a slow disk would.
func saveIndex(ms int) {
	left := syscall.NsecToTimespec(int64(ms) * 1e6)
	for syscall.Nanosleep(&left, &left) != nil {
	}
}

// Another goroutine takes the lock, and works once it is told that the lock is wanted.
func hold(work func()) {
	held := make(chan bool)
	go func() {
		catalogue.Lock()
		defer catalogue.Unlock()
		close(held)
		<-indexing
		work()
	}()
	<-held
}

func lookUpItem(isLast bool) {
	if isLast {
		indexing <- true
	}
	catalogue.Lock()
	defer catalogue.Unlock()
}

func fetchRates(request *http.Request) {
	url := "http://127.0.0.1:" + request.URL.Query().Get("port") + "/sleep?ms=100"
	if rates, err := http.Get(url); err == nil {
		io.Copy(io.Discard, rates.Body)
		rates.Body.Close()
	}
}

func fetchQuote(request *http.Request) {
	if peer, err := net.Dial("tcp", "127.0.0.1:"+request.URL.Query().Get("port")); err == nil {
		io.WriteString(peer, "GET /sleep?ms=100 HTTP/1.0\r\n\r\n")
		peer.Read(make([]byte, 1000))
		peer.Close()
	}
}

func convert(request *http.Request) {
	exec.Command("sleep", strconv.Itoa(argument(request, "ms"))+"e-3").Run()
}

func collect(*http.Request) {
	for len(kept) < 500 {
		kept = append(kept, make([]*int, 4000))
	}
	for i := 0; i < 5; i++ {
		runtime.GC()
	}
}

var planted = map[string]func(*http.Request){
	"/decoy":   func(*http.Request) { go busy() },
	"/rates":   fetchRates,
	"/quote":   fetchQuote,
	"/child":   convert,
	"/collect": collect,
	"/locked": func(request *http.Request) {
		hold(func() { rebuildIndex(argument(request, "ms")) })
		lookUpItem(true)
	},
	"/chain": func(request *http.Request) {
		hold(func() { saveIndex(argument(request, "ms")) })
		lookUpItem(true)
	},
	"/convoy": func(request *http.Request) {
		holding.Do(func() { hold(func() { rebuildIndex(150) }) })
		lookUpItem(int(atomic.AddInt32(&waiters, 1)) == argument(request, "count"))
	},
}

func pause(request *http.Request) {
	time.Sleep(time.Duration(argument(request, "ms")) * time.Millisecond)
}

func answer(reply http.ResponseWriter, request *http.Request) {
	if plant := planted[request.URL.Path]; plant != nil {
		plant(request)
	}
	io.Copy(io.Discard, request.Body)
	io.WriteString(reply, "ok")
}

func sleep(reply http.ResponseWriter, request *http.Request) {
	pause(request)
	answer(reply, request)
}

func parts(reply http.ResponseWriter, request *http.Request) {
	io.WriteString(reply, "first")
	reply.(http.Flusher).Flush()
	sleep(reply, request)
}

func large(reply http.ResponseWriter, _ *http.Request) {
	reply.Write(make([]byte, 1<<20))
}

// The arguments are an address and, for TLS, a file with a certificate and its key.
func main() {
	http.HandleFunc("/", answer)
	http.HandleFunc("/sleep", sleep)
	http.HandleFunc("/parts", parts)
	http.HandleFunc("/large", large)
	if len(os.Args) > 2 {
		log.Fatal(http.ListenAndServeTLS(os.Args[1], os.Args[2], os.Args[2], nil))
	}
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
