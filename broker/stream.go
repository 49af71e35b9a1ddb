package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// Format is the version of everything that Waybill stores in the broker. It is kept in each stream's metadata.
const Format = "1"

const formatKey = "waybill.format"

// ErrNoLog says that a log's stream does not exist.
var ErrNoLog = errors.New("the stream does not exist")

// Create makes the log's stream unless it exists.
func (l *Log) Create(ctx context.Context, description string) error {
	if _, err := l.Head(ctx); !errors.Is(err, ErrNoLog) {
		return err
	}
	return l.conn.admin(ctx, adminTimeout, func(ctx context.Context, up *link) error {
		err := up.createStream(ctx, jetstream.StreamConfig{
			Name:               l.stream,
			Description:        description,
			Subjects:           []string{l.subject},
			Storage:            jetstream.FileStorage,
			Retention:          jetstream.LimitsPolicy,
			Discard:            jetstream.DiscardNew,
			Replicas:           up.replicas,
			AllowDirect:        true,
			AllowAtomicPublish: true,
			Metadata:           map[string]string{formatKey: Format},
		})
		if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return fmt.Errorf("create stream %s: %w", l.stream, err)
		}
		return nil
	})
}

// createStream asks again after silence, which is harmless. A cluster can create a stream and never answer.
func (up *link) createStream(ctx context.Context, config jetstream.StreamConfig) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		_, err := up.js.CreateStream(attempt, config)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

// Head asks the leader for the log's last sequence. It fails with ErrUnsuitable if the stream's settings
// would break a promise.
func (l *Log) Head(ctx context.Context) (head uint64, err error) {
	err = l.conn.admin(ctx, requestTimeout, func(ctx context.Context, up *link) error {
		stream, err := up.js.Stream(ctx, l.stream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = ErrNoLog
		}
		if err != nil {
			return fmt.Errorf("stream %s: %w", l.stream, err)
		}
		info := stream.CachedInfo()
		if cluster := info.Cluster; info.Config.Replicas > 1 && (cluster == nil || cluster.Leader == "") {
			// Without a leader a follower answers, and it may be behind.
			return fmt.Errorf("stream %s has no leader", l.stream)
		}
		head = info.State.LastSeq
		return checkSettings(&info.Config, up.replicas)
	})
	return head, err
}

// Purge removes every record before the given sequence.
func (l *Log) Purge(ctx context.Context, before uint64) error {
	// To the server, a purge up to 0 means everything.
	if before <= 1 {
		return nil
	}
	return l.conn.admin(ctx, adminTimeout, func(ctx context.Context, up *link) error {
		stream, err := up.js.Stream(ctx, l.stream)
		if err != nil {
			return err
		}
		return stream.Purge(ctx, jetstream.WithPurgeSequence(before))
	})
}

// Delete removes the log's stream, if it exists.
func (l *Log) Delete(ctx context.Context) error {
	return l.conn.admin(ctx, adminTimeout, func(ctx context.Context, up *link) error {
		if err := up.js.DeleteStream(ctx, l.stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
}

// Inspect returns ErrUnsuitable if the account or any of Waybill's streams would break a promise.
// Other errors mean that the broker could not say.
func (c *Conn) Inspect(ctx context.Context) error {
	return c.admin(ctx, requestTimeout, func(ctx context.Context, up *link) error {
		streams := up.js.ListStreams(ctx)
		var problems []error
		for info := range streams.Info() {
			if strings.HasPrefix(info.Config.Name, streamPrefix) {
				problems = append(problems, checkSettings(&info.Config, up.replicas))
			}
		}
		if errors.Is(streams.Err(), jetstream.ErrJetStreamNotEnabledForAccount) {
			return fmt.Errorf("%w: JetStream is not enabled for this NATS account", ErrUnsuitable)
		}
		return errors.Join(append(problems, streams.Err())...)
	})
}

func checkSettings(config *jetstream.StreamConfig, replicas int) error {
	subject := subjectPrefix + strings.TrimPrefix(config.Name, streamPrefix)
	limited := config.MaxMsgs > 0 || config.MaxBytes > 0
	for _, check := range []struct {
		broken  bool
		problem string
	}{
		{config.NoAck, "no_ack is set, so no write could be confirmed"},
		{config.Storage != jetstream.FileStorage, "storage is not file"},
		{config.PersistMode != jetstream.DefaultPersistMode, "persist_mode is async, which acknowledges before writing"},
		{config.Retention != jetstream.LimitsPolicy, "retention is not limits"},
		{config.MaxAge != 0, "max_age is set, which drops unsettled messages"},
		{config.MaxMsgsPerSubject > 0, "max_msgs_per_subject is set, which drops unsettled messages"},
		{limited && config.Discard != jetstream.DiscardNew, "discard is old with a limit set, which drops unsettled messages"},
		{config.MaxMsgSize > 0, "max_msg_size is set"},
		{config.Replicas < replicas, fmt.Sprintf("num_replicas is %d, not %d", config.Replicas, replicas)},
		{config.Sealed, "sealed is set"},
		{config.DenyPurge, "deny_purge is set, so nothing could be trimmed"},
		{!config.AllowDirect, "allow_direct is off"},
		{!config.AllowAtomicPublish, "allow_atomic is off"},
		{config.Mirror != nil || len(config.Sources) > 0, "mirror or sources is set"},
		{config.SubjectTransform != nil || !slices.Equal(config.Subjects, []string{subject}), "subjects is not exactly " + subject},
		{config.Metadata[formatKey] != Format, fmt.Sprintf("its stored format is %q, and this Waybill reads %q", config.Metadata[formatKey], Format)},
	} {
		if check.broken {
			return fmt.Errorf("%w: stream %s: %s", ErrUnsuitable, config.Name, check.problem)
		}
	}
	return nil
}
