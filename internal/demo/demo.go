// Package demo shows each outcome on a real server, with real commands and real lost packets.
package demo

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/waybill/waybill/internal/app"
	"github.com/waybill/waybill/internal/faultkit/proxy"
)

// Command runs a waybill command line, writes all that it prints to out, and returns its exit status.
type Command func(ctx context.Context, args []string, out io.Writer) int

// Stage is a server in a temporary directory, behind a network that can be made to fail.
type Stage struct {
	directory string
	server    *app.App
	network   *proxy.Proxy
}

// Start sets up a stage on free loopback ports. Close it.
func Start(ctx context.Context) (*Stage, error) {
	directory, err := os.MkdirTemp("", "waybill-demo-*")
	if err != nil {
		return nil, err
	}
	server, err := app.Start(ctx, app.Config{Listen: "127.0.0.1:0", DataDir: directory})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(directory))
	}
	network, err := proxy.Start(server.Addr(), proxy.GRPC)
	if err != nil {
		return nil, errors.Join(err, server.Close(), os.RemoveAll(directory))
	}
	return &Stage{directory, server, network}, nil
}

// Close stops the server and removes its directory.
func (s *Stage) Close() error {
	s.network.Close()
	return errors.Join(s.server.Close(), os.RemoveAll(s.directory))
}
