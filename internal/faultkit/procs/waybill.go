package procs

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

// Waybill is one `waybill serve`.
type Waybill struct {
	*Process
	// Addr and HTTPAddr are its gRPC and HTTP listeners, as host:port.
	Addr, HTTPAddr string
}

// StartWaybill starts an instance and waits until it is ready. An empty natsURL means the embedded broker.
// The args follow the lab's own flags for `serve`.
func (l *Lab) StartWaybill(ctx context.Context, natsURL string, args ...string) (*Waybill, error) {
	instance, err := l.NewWaybill(natsURL, args...)
	if err != nil {
		return nil, err
	}
	return instance, instance.Restart(ctx)
}

// NewWaybill is StartWaybill without the start, for setting Env first or for an instance that will not get ready.
func (l *Lab) NewWaybill(natsURL string, args ...string) (*Waybill, error) {
	program, err := WaybillBinary()
	if err != nil {
		return nil, err
	}
	process, err := l.newProcess("waybill", program)
	if err != nil {
		return nil, err
	}
	w := &Waybill{Process: process}
	if err := l.reserve(&w.Addr, &w.HTTPAddr); err != nil {
		return nil, err
	}
	w.Args = []string{"serve", "--listen", w.Addr, "--http", w.HTTPAddr, "--data", w.Dir}
	if natsURL != "" {
		w.Args = append(w.Args, "--nats", natsURL, "--nats-fsync", "always")
	}
	w.Args = append(w.Args, args...)
	w.probe = func(ctx context.Context) error {
		ready, err := w.askReady(ctx)
		if err == nil && !ready {
			return errors.New("it is up, but its broker is not")
		}
		return err
	}
	return w, nil
}

// WaitListening waits until the instance answers gRPC calls, whatever the state of its broker.
func (w *Waybill) WaitListening(ctx context.Context) error {
	return w.await(ctx, func(ctx context.Context) error {
		_, err := w.askReady(ctx)
		return err
	})
}

func (w *Waybill) askReady(ctx context.Context) (bool, error) {
	conn, err := grpc.NewClient(w.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return false, err
	}
	defer conn.Close()
	info, err := waybillv1.NewAdminServiceClient(conn).GetServerInfo(ctx, &waybillv1.GetServerInfoRequest{})
	return info.GetReady(), err
}
