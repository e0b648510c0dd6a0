// A service on net/http, with the routes that tests/support/web_servers.py lists.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"
)

func argument(request *http.Request, name string) int {
	number, _ := strconv.Atoi(request.URL.Query().Get(name))
	return number
}

func pause(request *http.Request) {
	time.Sleep(time.Duration(argument(request, "ms")) * time.Millisecond)
}

func answer(reply http.ResponseWriter, request *http.Request) {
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
