package rows

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

// Profiler takes CPU profiles of Waybill processes.
type Profiler struct{ output, scratch string }

// NewProfiler makes later builds of Waybill include profilehook. It must run in the benchmark's directory.
func NewProfiler(output, scratch string) (*Profiler, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	command, importer, overlay := filepath.Join(here, "..", "cmd", "waybill"), filepath.Join(scratch, "import.go"), filepath.Join(scratch, "overlay.json")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{
		filepath.Join(command, "profilehook", "hook.go"): filepath.Join(here, "profilehook", "hook.go"),
		filepath.Join(command, "profilehook.go"):         importer,
	}})
	return &Profiler{output, scratch}, errors.Join(err,
		os.MkdirAll(output, 0o755),
		os.WriteFile(importer, []byte(`package main; import _ "github.com/waybill/waybill/cmd/waybill/profilehook"`), 0o600),
		os.WriteFile(overlay, replacements, 0o600),
		os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay="+overlay),
		os.Setenv("BENCH_PROFILE_SOCKETS", scratch))
}

// start profiles a process until stop is called.
func (p *Profiler) start(pid int, name string) (stop func() error, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: filepath.Join(p.scratch, strconv.Itoa(pid))})
	if err != nil {
		return nil, fmt.Errorf("start a profile: %w", err)
	}
	return func() error {
		defer conn.Close()
		if err := conn.CloseWrite(); err != nil {
			return err
		}
		profile, err := io.ReadAll(conn)
		return errors.Join(err, os.WriteFile(filepath.Join(p.output, name+".prof"), profile, 0o644))
	}, nil
}
