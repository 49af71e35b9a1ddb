// Package profilehook is compiled into Waybill, through an overlay, for a run with --profile only.
// Each connection to its socket gets a CPU profile, which lasts until the other side stops writing.
package profilehook

import (
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strconv"
)

func init() {
	dir := os.Getenv("BENCH_PROFILE_SOCKETS")
	if dir == "" {
		return
	}
	listener, err := net.Listen("unix", filepath.Join(dir, strconv.Itoa(os.Getpid())))
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if pprof.StartCPUProfile(conn) == nil {
				_, _ = io.Copy(io.Discard, conn)
				pprof.StopCPUProfile()
			}
			conn.Close()
		}
	}()
}
