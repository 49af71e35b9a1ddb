package dispatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/waybill/waybill/internal/problem"
	"github.com/waybill/waybill/internal/push/book"
	"github.com/waybill/waybill/internal/service"
)

// maxChanges bounds the deliveries in one report of a watch.
const maxChanges = 1000

// Report passes on changed deliveries in the order of their revisions, and the revision that is then reached.
type Report func(changed []Delivery, revision uint64) error

// Watch reports a subscription's changes after a revision, or from now on, until ctx ends.
func (d *Dispatcher) Watch(ctx context.Context, name string, after *uint64, report Report) error {
	first := true
	return d.follow(ctx, name, func(ctx context.Context, s *source) (reached uint64, done bool, err error) {
		var changed []*book.Delivery
		var revision uint64
		if err := s.do(ctx, func(r *round) error {
			if changed, revision = nil, r.book.Head().Revision; after != nil && *after < revision {
				changed = r.book.ChangedAfter(*after, maxChanges)
			}
			return nil
		}); err != nil {
			return 0, false, err
		}
		if len(changed) == maxChanges {
			revision = changed[maxChanges-1].Revision
		}
		if first || len(changed) > 0 {
			err = report(s.describe(changed), revision)
		}
		first, after = false, &revision
		return revision, false, err
	})
}

// WatchMessage reports a message's deliveries, and then their changes until none is moving.
func (d *Dispatcher) WatchMessage(ctx context.Context, name, id string, report Report) error {
	var after *uint64
	return d.follow(ctx, name, func(ctx context.Context, s *source) (reached uint64, done bool, err error) {
		found, revision, err := s.withID(ctx, id)
		if err != nil {
			return 0, false, err
		}
		if len(found) == 0 {
			return 0, false, s.notFound()
		}
		done = !slices.ContainsFunc(found, func(d *book.Delivery) bool { return d.State.Moving() })
		// A message that dies in the backlog has no revision to show it.
		found = slices.DeleteFunc(found, func(d *book.Delivery) bool { return after != nil && d.Revision <= *after && (d.Revision > 0 || !done) })
		if after = &revision; len(found) > 0 {
			slices.SortStableFunc(found, func(a, b *book.Delivery) int { return cmp.Compare(a.Revision, b.Revision) })
			err = report(s.describe(found), revision)
		}
		return revision, done, err
	})
}

func (s *source) notFound() error {
	return problem.MessageNotFound.Errorf("subscription %q remembers no such delivery", s.name)
}

const (
	// watchPause lets changes pile up, so that a watcher costs a busy subscription little.
	watchPause = 20 * time.Millisecond
	// watchPoll finds what no revision shows, such as a subscription that was deleted.
	watchPoll = 3 * time.Second
)

// follow calls look at once and after each change, until it is done.
func (d *Dispatcher) follow(ctx context.Context, name string, look func(context.Context, *source) (reached uint64, done bool, err error)) error {
	once := func() (*source, uint64, bool, error) {
		ctx, cancel := service.AheadOfDeadline(ctx)
		defer cancel()
		s, err := d.source(ctx, name)
		if err != nil {
			return nil, 0, false, err
		}
		reached, done, err := look(ctx, s)
		return s, reached, done, err
	}
	for {
		s, reached, done, err := once()
		if err != nil || done {
			return err
		}
		select {
		case <-s.changeAfter(reached):
		case <-time.After(watchPoll):
		case <-ctx.Done():
		}
		if !sleep(ctx, watchPause) {
			return context.Cause(ctx)
		}
	}
}
