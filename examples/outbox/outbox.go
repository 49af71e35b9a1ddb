package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/waybill/waybill/client"
	"github.com/waybill/waybill/publish"
)

const outboxSchema = `
CREATE TABLE IF NOT EXISTS outbox (
	position         INTEGER PRIMARY KEY AUTOINCREMENT,
	topic            TEXT NOT NULL,
	message_id       TEXT NOT NULL,
	data             BLOB NOT NULL,
	attempts         INTEGER NOT NULL DEFAULT 0, -- those that may have stored the message
	unresolved_since INTEGER,                    -- when the first of them began, in Unix nanoseconds
	parked           TEXT                        -- why the row needs a person
);
CREATE INDEX IF NOT EXISTS outbox_waiting ON outbox (position) WHERE parked IS NULL;`

// enqueue makes a message part of a transaction: it is published if, and only if, the transaction commits.
func enqueue(ctx context.Context, tx *sql.Tx, topic, messageID string, data []byte) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO outbox (topic, message_id, data) VALUES (?, ?, ?)`, topic, messageID, data)
	return err
}

// publishFunc is the type of client.Client.Publish.
type publishFunc func(context.Context, string, client.Message, ...client.PublishOption) (publish.Result, error)

// relay moves the outbox's rows to Waybill, oldest first.
type relay struct {
	db      *sql.DB
	publish publishFunc
}

type outboxRow struct {
	position, attempts, unresolvedSince int64
	topic                               string
	message                             client.Message
}

// run drains the outbox again and again until ctx ends.
func (r relay) run(ctx context.Context, pause time.Duration) {
	for ctx.Err() == nil {
		if err := r.drain(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("the outbox will be tried again", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// drain stops at the first row that has to be tried again, so that later rows do not overtake it.
func (r relay) drain(ctx context.Context) error {
	for {
		row, err := r.beginAttempt(ctx)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := r.send(ctx, row); err != nil {
			return err
		}
	}
}

// beginAttempt commits the doubt before anything is sent, because a crash leaves no chance to record it afterwards.
func (r relay) beginAttempt(ctx context.Context) (row outboxRow, err error) {
	err = transact(ctx, r.db, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, `
			UPDATE outbox SET attempts = attempts + 1, unresolved_since = coalesce(unresolved_since, ?)
			WHERE position = (SELECT min(position) FROM outbox WHERE parked IS NULL)
			RETURNING position, attempts, unresolved_since, topic, message_id, data`, time.Now().UnixNano(),
		).Scan(&row.position, &row.attempts, &row.unresolvedSince, &row.topic, &row.message.ID, &row.message.Data)
	})
	return row, err
}

func (r relay) send(ctx context.Context, row outboxRow) error {
	var options []client.PublishOption
	if row.attempts > 1 {
		// Without this, a retry that comes after the topic has forgotten the id would store a second copy.
		options = append(options, client.UnresolvedSince(time.Unix(0, row.unresolvedSince)))
	}
	result, publishErr := r.publish(ctx, row.topic, row.message, options...)

	// What was learned is worth keeping, even during a shutdown.
	record := func(statement string, args ...any) error {
		_, err := r.db.ExecContext(context.WithoutCancel(ctx), statement, args...)
		return err
	}
	switch failure, _ := result.Failure(); {
	case publishErr == nil:
		return record(`DELETE FROM outbox WHERE position = ?`, row.position)
	case needsPerson(failure.Code()):
		slog.Error("an outbox row is parked", "position", row.position, "error", publishErr)
		return record(`UPDATE outbox SET parked = ? WHERE position = ?`, publishErr.Error(), row.position)
	case errors.Is(publishErr, client.ErrRejected):
		// Nothing was stored, so the row can wait for any length of time, unless another relay has begun on it.
		const forgetDoubt = `UPDATE outbox SET attempts = 0, unresolved_since = NULL WHERE position = ? AND attempts = 1`
		return errors.Join(publishErr, record(forgetDoubt, row.position))
	default:
		return publishErr
	}
}

// needsPerson is true of failures that belong to one message and that no retry can change. A missing topic or
// grant is not among them: once it is put right, the rows go out by themselves.
func needsPerson(code publish.Code) bool {
	switch code {
	case publish.CodeInvalidArgument, publish.CodeIDConflict, publish.CodeIDWithdrawn, publish.CodeBeyondHorizon:
		return true
	}
	return false
}
