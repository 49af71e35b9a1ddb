package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"

	_ "modernc.org/sqlite"
)

// openDatabase syncs every commit: an ack must not outlive the transaction that it stands for.
func openDatabase(ctx context.Context, path string) (*sql.DB, error) {
	const settings = "?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=synchronous(EXTRA)"
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+settings)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, outboxSchema+inboxSchema+shopSchema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
