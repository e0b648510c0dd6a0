// yardstick does as tests/workloads/yardstick.c.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"workloads/truth"
)

const (
	request = "GET /items HTTP/1.1\r\nHost: shop\r\n\r\n"
	reply   = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

//go:noinline
func descend(depth, count int) {
	if depth > 0 {
		descend(depth-1, count)
	} else {
		truth.Count(count * 20000)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func requests(count int) {
	listener := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	client := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	must(0, syscall.Bind(listener, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	must(0, syscall.Listen(listener, 1))
	must(0, syscall.Connect(client, must(syscall.Getsockname(listener))))
	server, _, err := syscall.Accept(listener)
	must(0, err)
	asked, answered, buffer := []byte(request), []byte(reply), make([]byte, 256)
	for i := 0; i < count; i++ {
		must(syscall.Write(client, asked))
		must(syscall.Read(server, buffer))
		must(syscall.Write(server, answered))
		must(syscall.Read(client, buffer))
	}
	for _, socket := range []int{client, server, listener} {
		syscall.Close(socket)
	}
}

func main() {
	// The rule's two system calls must be on one thread.
	runtime.LockOSThread()
	truth.Log("ready", truth.Fields{"pid": os.Getpid()})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var shape string
		var count int
		must(fmt.Sscan(lines.Text(), &shape, &count))
		start := truth.Now()
		if shape == "deep" {
			syscall.Getppid()
			descend(48, count)
			syscall.RawSyscall(syscall.SYS_GETSID, 0, 0, 0)
		} else {
			requests(count)
		}
		truth.Log("done", truth.Fields{"ns": truth.Now() - start})
	}
}
