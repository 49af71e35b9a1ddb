// Package console serves the operator's web pages, and passes their calls on to the gRPC handlers.
package console

import (
	"context"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/waybill/waybill/internal/auth"
	"github.com/waybill/waybill/server"
)

// Options configures a Console.
type Options struct {
	API     *server.Server
	Guard   *auth.Guard
	History *History
	// Hosts are names, without a port, by which browsers may reach the console, besides those that are always safe.
	Hosts []string
}

// Console is the web console of one instance.
type Console struct {
	options Options
	origins *http.CrossOriginProtection
	// seen has the keys of the latest changes.
	seen  *lru.Cache[string, struct{}]
	calls *semaphore.Weighted
	// open ends with Close.
	open  context.Context
	close context.CancelFunc
}

// New returns a console. Close it before the service.
func New(options Options) *Console {
	c := &Console{options: options, origins: http.NewCrossOriginProtection(), calls: semaphore.NewWeighted(maxCalls)}
	c.seen, _ = lru.New[string, struct{}](rememberedChanges) // It fails only for a size below 1.
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Mount adds the console's paths. The files hold no data, so only calls need a credential.
func (c *Console) Mount(routes *http.ServeMux) {
	for path, file := range files() {
		routes.Handle("GET "+path, c.protect(file, func(w http.ResponseWriter, err error) { http.Error(w, err.Error(), http.StatusForbidden) }))
	}
	routes.Handle("POST /api/{method}", c.protect(http.HandlerFunc(c.serveCall), forbidCall))
}

// Close ends the calls under way, waits for them, and refuses any more.
func (c *Console) Close() {
	c.close()
	_ = c.calls.Acquire(context.Background(), maxCalls) // Only its context could make it fail.
}
