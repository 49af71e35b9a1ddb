package auth

import (
	"context"
	"time"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/publish"
)

// MaxNameBytes bounds a caller's name, which is stored with its messages. A longer one is refused: cut short, it could be another's.
const MaxNameBytes = 320

// Every name begins with its source, so that no source can give a name of another.
const (
	tokenSource = "token:"
	certSource  = "cert:"
	oidcSource  = "oidc:"
	groupSource = "group:"
)

// Caller is who makes a call, with their rights. The zero value has none, and fails Check.
type Caller struct {
	admitted bool
	name     string
	// permissions has those of each grant that names the caller.
	permissions [][]permission
	allowance   *allowance
	// expires is zero for never.
	expires time.Time
	// trusted, if set, says whether the key or authority that vouched for the caller is still in use.
	trusted func() bool
	// certificate is set if one is required besides the token that names the caller.
	certificate *Caller
}

// Name is empty if the server does not authenticate.
func (c *Caller) Name() string { return c.name }

// May reports whether the caller has at least one of the rights on a topic or subscription.
func (c *Caller) May(rights Rights, kind Kind, name string) bool {
	for _, granted := range c.permissions {
		for i := range granted {
			if p := &granted[i]; p.rights&rights != 0 && p.kind == kind && p.pattern.matches(name) {
				return true
			}
		}
	}
	return false
}

// Require is May with an error that says what is missing. It does not reveal whether the thing exists.
func (c *Caller) Require(rights Rights, kind Kind, name string) error {
	if c.May(rights, kind, name) {
		return nil
	}
	return problem.PermissionDenied.Errorf("%q needs the right %s on %s %q", c.name, rights, kind, publish.Clip(name, MaxNameBytes))
}

// Check returns an error once the caller's credential is no longer good.
func (c *Caller) Check() error {
	switch {
	case !c.admitted:
		return problem.Unauthenticated.Errorf("the caller has not been authenticated")
	case !c.expires.IsZero() && !time.Now().Before(c.expires):
		return problem.Unauthenticated.Errorf("the credential of %q expired at %s", c.name, c.expires.UTC().Format(time.RFC3339))
	case c.trusted != nil && !c.trusted():
		return problem.Unauthenticated.Errorf("the key that signed the credential of %q is no longer trusted", c.name)
	case c.certificate != nil:
		return c.certificate.Check()
	}
	return nil
}

// WhileValid returns a context that ends within a second of Check beginning to fail.
func (c *Caller) WhileValid(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if !c.expires.IsZero() || c.trusted != nil || c.certificate != nil {
		go everySecond(ctx, func() {
			if c.Check() != nil {
				cancel()
			}
		})
	}
	return ctx, cancel
}

func everySecond(ctx context.Context, do func()) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			do()
		}
	}
}

type callerKey struct{}

// WithCaller returns a context in which CallerOf finds the caller.
func WithCaller(ctx context.Context, caller *Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns a caller without rights if the context has none.
func CallerOf(ctx context.Context) *Caller {
	if caller, _ := ctx.Value(callerKey{}).(*Caller); caller != nil {
		return caller
	}
	return &Caller{}
}
