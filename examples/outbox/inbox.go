package main

import (
	"context"
	"database/sql"

	"github.com/waybill/waybill/client"
)

const inboxSchema = `
CREATE TABLE IF NOT EXISTS inbox (
	subscription TEXT NOT NULL,
	message_id   TEXT NOT NULL,
	PRIMARY KEY (subscription, message_id)
);`

// effect is what a message does to the database.
type effect func(context.Context, *sql.Tx, *client.Delivery) error

// once returns a handler that applies each message's effect one time, however often the message is delivered.
// The id and the effect commit together, and the ack follows, so a crash in between costs only a redelivery.
func once(db *sql.DB, subscription string, apply effect) client.Handler {
	return func(ctx context.Context, delivery *client.Delivery) error {
		return transact(ctx, db, func(tx *sql.Tx) error {
			inserted, err := tx.ExecContext(ctx, `INSERT INTO inbox VALUES (?, ?) ON CONFLICT DO NOTHING`, subscription, delivery.ID)
			if err != nil {
				return err
			}
			if count, err := inserted.RowsAffected(); err != nil || count == 0 {
				return err
			}
			return apply(ctx, tx, delivery)
		})
	}
}
