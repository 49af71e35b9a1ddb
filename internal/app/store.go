package app

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/catalog"
	"github.com/waybill/waybill/internal/datadir"
	"github.com/waybill/waybill/internal/service"
	"github.com/waybill/waybill/publish"
)

const (
	declarePause = 100 * time.Millisecond
	markTimeout  = 30 * time.Second
)

func (c Config) broker() datadir.Broker {
	if c.NATS.URL == "" {
		return datadir.Embedded
	}
	return datadir.External
}

func (a *App) openDataDir(context.Context) (err error) {
	if a.dir, err = datadir.Open(a.config.DataDir); err != nil {
		return err
	}
	a.undo = append(a.undo, a.dir.Close)
	return a.dir.Admit(a.config.broker())
}

func (a *App) openBroker(ctx context.Context) (err error) {
	if a.config.broker() == datadir.Embedded {
		a.conn, err = broker.Embed(a.dir.Join(datadir.BrokerDir), a.config.Logger)
	} else {
		a.conn, err = broker.Connect(a.config.NATS, a.config.Logger)
	}
	if err != nil {
		return err
	}
	a.onClose(a.conn.Close)
	// A broker that cannot say yet is asked again for each log, before the log is used.
	if err := a.conn.Inspect(ctx); errors.Is(err, broker.ErrUnsuitable) {
		return err
	}
	return a.dir.Save(a.config.broker(), a.dir.State.Restore)
}

// finishRestore runs before the service starts. A crash in the middle only makes it run again.
func (a *App) finishRestore(ctx context.Context) error {
	if a.dir.State.Restore != datadir.Unmarked {
		return nil
	}
	if _, err := a.markRestored(ctx); err != nil {
		return err
	}
	a.config.Logger.Info("the store was restored: earlier receipts are void, and ids published since the backup resolve as UNKNOWN")
	return a.dir.Save(datadir.Embedded, "")
}

func (a *App) markRestored(ctx context.Context) (topics int, err error) {
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	definitions := catalog.New(a.conn, a.config.Logger, func(*catalog.View) {})
	definitions.Start()
	defer definitions.Close(publish.CodeShuttingDown.Failure("the restore has been marked"))
	if err := definitions.MarkRestored(ctx); err != nil {
		return 0, fmt.Errorf("mark the store as restored: %w", err)
	}
	return len(definitions.View().Topics), nil
}

// MarkRestored tells a store that was put back to an earlier state by other means, and returns its number of topics.
// No instance may be serving it.
func MarkRestored(ctx context.Context, config Config) (topics int, err error) {
	a := &App{config: config.withDefaults()}
	defer func() { err = errors.Join(err, a.Close()) }()
	if config.broker() == datadir.External {
		if a.conn, err = broker.Connect(config.NATS, a.config.Logger); err != nil {
			return 0, err
		}
		a.onClose(a.conn.Close)
		return a.markRestored(ctx)
	}
	if a.dir, err = datadir.OpenEmbedded(config.DataDir); err != nil {
		return 0, err
	}
	a.undo = append(a.undo, a.dir.Close)
	if err := a.openBroker(ctx); err != nil {
		return 0, err
	}
	return a.markRestored(ctx)
}

// declare applies the declared topics and subscriptions as soon as the broker allows.
func (a *App) declare(context.Context) error {
	if a.config.Declarations.Empty() {
		return nil
	}
	ctx, stop := context.WithCancel(context.Background())
	var declaring sync.WaitGroup
	declaring.Go(func() { a.fail(a.declareUntilDone(ctx)) })
	a.onClose(func() { stop(); declaring.Wait() })
	return nil
}

func (a *App) declareUntilDone(ctx context.Context) error {
	for warned := false; ; {
		err := a.service.Declare(ctx)
		if err == nil || errors.Is(err, service.ErrCannotDeclare) {
			return err
		}
		if !warned && a.conn.Err() == nil && ctx.Err() == nil {
			warned = true
			a.config.Logger.Warn("the declared topics and subscriptions cannot be applied yet; retrying", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(declarePause):
		}
	}
}
