package evidence

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

// JournalFormat is the version of the journal file.
const JournalFormat = "1"

// MaxJournalEntries bounds each of the journal's two sections.
const MaxJournalEntries = 100_000

// section is a bucket of attempts in order of arrival. Each value is a checksum of the topic and id,
// from which the index is built, and then a stored.Attempt.
type section string

const (
	// doubts has the first ambiguous attempt of each id. One is dropped only after it has been copied to the broker.
	doubts section = "doubts"
	// history has all other attempts. The oldest makes way.
	history section = "history"
)

var (
	metaBucket  = []byte("meta")
	formatKey   = []byte("format")
	instanceKey = []byte("instance")
)

// journal is the instance's own, synced record of attempts.
type journal struct {
	db       *bbolt.DB
	instance string

	mu sync.Mutex
	// numbers has the number of every entry, so that finding an id does not read the whole journal.
	numbers index[slot, uint64]
}

// slot is the entries of a section that share a checksum.
type slot struct {
	section  section
	checksum [4]byte
}

func slotOf(s section, value []byte) slot {
	found := slot{section: s}
	copy(found.checksum[:], value)
	return found
}

func openJournal(path string) (*journal, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("open the journal %s: %w", path, err)
	}
	j := &journal{db: db, numbers: index[slot, uint64]{}}
	if err = j.initialize(); err == nil {
		err = db.View(j.buildIndex)
	}
	if err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("open the journal %s: %w", path, err)
	}
	return j, nil
}

func (j *journal) initialize() error {
	if err := j.db.View(func(tx *bbolt.Tx) error {
		meta := tx.Bucket(metaBucket)
		if meta == nil {
			return nil
		}
		if format := string(meta.Get(formatKey)); format != JournalFormat {
			return fmt.Errorf("its stored format is %q, and this Waybill reads %q", format, JournalFormat)
		}
		j.instance = string(meta.Get(instanceKey))
		return nil
	}); err != nil || j.instance != "" {
		return err
	}
	host, _ := os.Hostname()
	j.instance = publish.Clip(cmp.Or(host, "waybill"), 64) + "-" + strings.ToLower(rand.Text()[:6])
	return j.db.Update(func(tx *bbolt.Tx) error {
		for _, name := range [][]byte{[]byte(doubts), []byte(history), metaBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		meta := tx.Bucket(metaBucket)
		return cmp.Or(meta.Put(formatKey, []byte(JournalFormat)), meta.Put(instanceKey, []byte(j.instance)))
	})
}

func (j *journal) buildIndex(tx *bbolt.Tx) error {
	for _, s := range []section{doubts, history} {
		cursor := tx.Bucket([]byte(s)).Cursor()
		for k, value := cursor.First(); k != nil; k, value = cursor.Next() {
			j.numbers.add(slotOf(s, value), binary.BigEndian.Uint64(k))
		}
	}
	return nil
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func (k key) checksum() []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(k.topic+"\x00"+k.id)))
}

// copiedThrough is the last entry of a section that the broker has.
func copiedThrough(tx *bbolt.Tx, s section) uint64 {
	if mark := tx.Bucket(metaBucket).Get([]byte(s)); len(mark) == 8 {
		return binary.BigEndian.Uint64(mark)
	}
	return 0
}

// entry is an attempt on its way into the journal.
type entry struct {
	attempt  *stored.Attempt
	section  section
	recorded bool
	number   uint64
}

// append stores entries in one synced transaction, and returns the doubts that made way for them.
func (j *journal) append(entries []*entry) (dropped []*stored.Attempt, err error) {
	var vacated []slot
	err = j.db.Update(func(tx *bbolt.Tx) error {
		copiedDoubts := copiedThrough(tx, doubts)
		for _, e := range entries {
			bucket := tx.Bucket([]byte(e.section))
			bucket.FillPercent = 1
			if next := bucket.Sequence() + 1; next > MaxJournalEntries {
				oldest := next - MaxJournalEntries
				if e.section == doubts && oldest > copiedDoubts {
					continue
				}
				value := bucket.Get(number(oldest))
				if vacated = append(vacated, slotOf(e.section, value)); e.section == doubts {
					dropped = append(dropped, decodeEntry(value))
				}
				if err := bucket.Delete(number(oldest)); err != nil {
					return err
				}
			}
			next, err := bucket.NextSequence()
			if err == nil {
				err = bucket.Put(number(next), stored.Append(keyOf(e.attempt).checksum(), e.attempt))
			}
			if err != nil {
				return err
			}
			e.recorded, e.number = true, next
		}
		return nil
	})
	if err != nil {
		for _, e := range entries {
			e.recorded = false
		}
		return nil, err
	}
	j.reindex(entries, vacated)
	return dropped, nil
}

func (j *journal) reindex(entries []*entry, vacated []slot) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range entries {
		if e.recorded {
			j.numbers.add(slotOf(e.section, keyOf(e.attempt).checksum()), e.number)
		}
	}
	for _, s := range vacated {
		j.numbers.dropOldest(s)
	}
}

// decodeEntry gives what it can of a damaged entry, since evidence must not keep the service from running.
func decodeEntry(value []byte) *stored.Attempt {
	attempt := &stored.Attempt{}
	if err := proto.Unmarshal(value[min(4, len(value)):], attempt); err != nil {
		return &stored.Attempt{}
	}
	return attempt
}

// read returns up to limit entries of a section after the given one, and the number of the last.
func (j *journal) read(s section, after func(*bbolt.Tx) uint64, limit int) (attempts []*stored.Attempt, last uint64, err error) {
	err = j.db.View(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket([]byte(s)).Cursor()
		for k, value := cursor.Seek(number(after(tx) + 1)); k != nil && len(attempts) < limit; k, value = cursor.Next() {
			attempts, last = append(attempts, decodeEntry(value)), binary.BigEndian.Uint64(k)
		}
		return nil
	})
	return attempts, last, err
}

func (j *journal) allDoubts() ([]*stored.Attempt, error) {
	attempts, _, err := j.read(doubts, func(*bbolt.Tx) uint64 { return 0 }, MaxJournalEntries)
	return attempts, err
}

func (j *journal) uncopied(s section, limit int) ([]*stored.Attempt, uint64, error) {
	return j.read(s, func(tx *bbolt.Tx) uint64 { return copiedThrough(tx, s) }, limit)
}

func (j *journal) markCopied(s section, through uint64) error {
	return j.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put([]byte(s), number(through)) })
}

// find returns the latest attempts with a key, up to limit from each section.
func (j *journal) find(k key, limit int) (attempts []*stored.Attempt, err error) {
	checksum := k.checksum()
	err = j.db.View(func(tx *bbolt.Tx) error {
		for _, s := range []section{doubts, history} {
			j.mu.Lock()
			numbers := j.numbers.latest(slotOf(s, checksum), limit)
			j.mu.Unlock()
			for _, n := range numbers {
				// Other ids can have the same checksum.
				if value := tx.Bucket([]byte(s)).Get(number(n)); value != nil && keyOf(decodeEntry(value)) == k {
					attempts = append(attempts, decodeEntry(value))
				}
			}
		}
		return nil
	})
	return attempts, err
}
