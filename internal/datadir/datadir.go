// Package datadir locks the data directory and keeps the record of what it holds.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

// Format is the version of the directory's layout.
const Format = 1

// The names inside the directory.
const (
	StateFile   = "waybill.json"
	LockFile    = "lock"
	BrokerDir   = "broker"
	JournalFile = "journal.db"
)

// Broker says where a directory's messages are.
type Broker string

// The brokers.
const (
	Embedded Broker = "embedded"
	External Broker = "external"
)

// Restore is how far a restore has come.
type Restore string

// The stages of a restore.
const (
	// Unpacking means that the files are incomplete.
	Unpacking Restore = "unpacking"
	// Unmarked means that the store does not know yet that it was put back.
	Unmarked Restore = "unmarked"
)

// State is the content of the state file.
type State struct {
	Format int `json:"format"`
	// Broker is empty in a directory that has not been used.
	Broker  Broker  `json:"broker"`
	Restore Restore `json:"restore,omitempty"`
}

// ErrInUse says that another process has the directory.
var ErrInUse = errors.New("in use by another Waybill process")

// Dir is a locked data directory.
type Dir struct {
	Path  string
	State State
	lock  *flock.Flock
}

// Open creates the directory if need be, and locks it. One of a newer format is refused untouched.
func Open(path string) (*Dir, error) {
	d := &Dir{Path: path, lock: flock.New(filepath.Join(path, LockFile))}
	if err := d.readState(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	switch locked, err := d.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data directory: %w", err)
	case !locked:
		return nil, fmt.Errorf("the data directory %s is %w; stop that one, or choose another directory with --data", path, ErrInUse)
	}
	// The last holder may have changed the state since the first look.
	if err := d.readState(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// OpenEmbedded is Open for a directory that must hold an embedded store already.
func OpenEmbedded(path string) (*Dir, error) {
	d := &Dir{Path: path}
	switch err := d.readState(); {
	case err != nil:
		return nil, err
	case d.State.Broker == "":
		return nil, fmt.Errorf("%s holds no Waybill store; name the data directory with --data", path)
	case d.State.Broker == External:
		return nil, fmt.Errorf("%s was used with an external NATS, which holds the messages; use that server's own backup and restore", path)
	}
	d, err := Open(path)
	if err != nil {
		return nil, err
	}
	if err := d.Admit(Embedded); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close unlocks the directory.
func (d *Dir) Close() error { return d.lock.Unlock() }

// Join returns the path of a name in the directory.
func (d *Dir) Join(name string) string { return filepath.Join(d.Path, name) }

func (d *Dir) readState() error {
	d.State = State{}
	text, err := os.ReadFile(d.Join(StateFile))
	if errors.Is(err, fs.ErrNotExist) {
		if d.hasBroker() {
			d.State.Broker = Embedded
		}
		return nil
	} else if err != nil {
		return fmt.Errorf("read the data directory: %w", err)
	}
	// A newer format may have changed the other fields, so its number counts even if they do not decode.
	err = json.Unmarshal(text, &d.State)
	switch {
	case d.State.Format > Format:
		return fmt.Errorf("the data directory %s has format %d, and this Waybill reads up to %d; run a newer Waybill. Nothing was changed", d.Path, d.State.Format, Format)
	case err != nil || d.State.Format < 1 || d.State.Broker != Embedded && d.State.Broker != External:
		return fmt.Errorf("%s is damaged, or was not written by Waybill. Nothing was changed", d.Join(StateFile))
	}
	return nil
}

func (d *Dir) hasBroker() bool {
	_, err := os.Stat(d.Join(BrokerDir))
	return err == nil
}

// Admit returns an error if serving with this broker would hide what the directory was holding.
func (d *Dir) Admit(broker Broker) error {
	switch was := d.State.Broker; {
	case d.State.Restore == Unpacking:
		return fmt.Errorf("a restore into %s did not finish; run waybill restore again", d.Path)
	case was == Embedded && broker == External:
		return fmt.Errorf("the data directory %s holds the embedded broker's messages, which --nats would not see; "+
			"drop --nats to use them, or choose another directory with --data", d.Path)
	case was == External && broker == Embedded:
		return fmt.Errorf("the data directory %s was last used with an external NATS, which holds the messages; "+
			"give --nats to use them, or choose another directory with --data", d.Path)
	case was == Embedded && !d.hasBroker():
		return fmt.Errorf("%s is missing, and the messages with it; restore a backup into an empty directory", d.Join(BrokerDir))
	}
	return nil
}

// Save replaces the state durably, and whole or not at all.
func (d *Dir) Save(broker Broker, restore Restore) error {
	state := State{Format: Format, Broker: broker, Restore: restore}
	if state == d.State {
		return nil
	}
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	draft, err := os.OpenFile(d.Join(StateFile+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(append(text, '\n'))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), d.Join(StateFile)); err != nil {
		return err
	}
	d.State = state
	// The parent matters only if the directory is new, and it may be on a file system that cannot sync.
	_ = SyncDir(filepath.Dir(filepath.Clean(d.Path)))
	return SyncDir(d.Path)
}

// SyncDir makes a directory's entries durable, where the system allows that.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if runtime.GOOS == "windows" {
		return nil
	}
	return dir.Sync()
}
