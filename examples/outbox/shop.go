package main

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/waybill/waybill/client"
)

const (
	ordersTopic         = "orders"
	billingSubscription = "billing"
)

// Charges have no key on purpose: only the inbox keeps an order from being charged twice.
const shopSchema = `
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS charges (order_id TEXT NOT NULL, cents INTEGER NOT NULL);`

type order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

// place stores the order with its event. The event's id comes from the order's, so it survives any crash.
func (o order) place(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES (?, ?)`, o.ID, o.Cents); err != nil {
		return err
	}
	event, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return enqueue(ctx, tx, ordersTopic, "placed-"+o.ID, event)
}

func charge(ctx context.Context, tx *sql.Tx, delivery *client.Delivery) error {
	var placed order
	if err := json.Unmarshal(delivery.Data, &placed); err != nil || placed.ID == "" {
		return client.DeadLetter("the message is not an order")
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO charges VALUES (?, ?)`, placed.ID, placed.Cents)
	return err
}
