package subscriptions_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/waybill/waybill/gen/waybill/v1"
	"github.com/waybill/waybill/internal/acceptance/rig"
	"github.com/waybill/waybill/internal/faultkit/procs"
)

var (
	soakCap    = flag.Int("soak.cap", 15_000, "the soak topic's cap on messages")
	soakPasses = flag.Int("soak.passes", 10, "how many times the soak passes the cap")
)

const (
	soakDataBytes = 256
	// Of every soakParkEvery messages, one is scheduled far ahead and one is dead-lettered.
	soakParkEvery = 1000
	mib           = 1 << 20
)

// TestSoak sends a topic's cap through a real process many times, as fast as trimming makes room.
func TestSoak(t *testing.T) {
	t.Parallel()
	process := rig.Must(procs.ForTest(t).StartWaybill(rig.Context(t), ""))(t)
	only := &rig.Instance{Stubs: rig.Dial(t, process.Addr)}
	w := newWorld(t, only, only)
	w.ctx = t.Context()
	w.updateTopic(&pb.Topic{RetryWindow: second, MaxMessages: uint64(*soakCap)})
	w.subscribe(nil)

	began, peaks := time.Now(), map[string]int{}
	for pass := range *soakPasses {
		ids := numbered(fmt.Sprint(pass, "-"), *soakCap)
		var group errgroup.Group
		group.Go(func() error { return w.soakPublish(ids) })
		w.soakReceive(len(ids) - len(ids)/soakParkEvery)
		w.equal(group.Wait(), nil)
		use := measure(t, process)
		for part, size := range use {
			peaks[part] = max(peaks[part], size)
		}
		t.Logf("pass %d at %s, MiB: %s", pass+1, time.Since(began).Round(time.Second), describe(use))
	}
	t.Logf("peaks, MiB: %s", describe(peaks))

	// The broker frees disk in blocks of 8 MiB. Only the shelf and the ledger may grow, with what is parked.
	parked := *soakPasses * (*soakCap / soakParkEvery)
	for part, limit := range map[string]int{
		"topic": *soakCap*(soakDataBytes+100) + 16*mib, "subscription": parked*600 + 14*mib, "shelf": parked*2*4*soakDataBytes + 16*mib,
		"index": *soakCap*256 + 16*mib, "journal": 64 * mib, "evidence": 48 * mib, "catalog": 14 * mib, "heap": 400 * mib,
	} {
		if peaks[part] > limit || peaks[part] == 0 && part != "index" {
			t.Errorf("%s peaked at %d bytes; the limit is %d", part, peaks[part], limit)
		}
	}
	w.equal(w.topicState().GetFirstSequence() > uint64(*soakCap*(*soakPasses-1)), true)
	w.awaitCounts(counts{scheduled: uint64(parked), dead: uint64(parked)})
	w.equal([]int{len(w.peek(1000)), len(w.listDead(1000))}, []int{parked, parked})
	w.redrive()
	for _, delivery := range w.receive(billing, parked) {
		w.equal(delivery.GetMessage().GetData(), soakData(delivery.GetMessage().GetId()))
	}
}

func soakData(id string) []byte { return fmt.Appendf(nil, "%*s", soakDataBytes, id) }

func (w *world) soakPublish(ids []string) error {
	for chunk := range slices.Chunk(ids, soakParkEvery) {
		var batch []*pb.Message
		for _, id := range chunk {
			batch = append(batch, &pb.Message{Id: id, Data: soakData(id)})
		}
		if len(batch) == soakParkEvery {
			batch[0].DeliverAt, batch[1].ContentType = in(24*time.Hour), "poison"
		}
		for len(batch) > 0 {
			response, err := w.a.PublishBatch(w.ctx, &pb.PublishBatchRequest{Topic: orders, Messages: batch})
			if err != nil {
				return err
			}
			refused := slices.IndexFunc(response.GetResults(), func(result *pb.PublishResult) bool { return result.GetPosition() == nil })
			if refused < 0 {
				break
			}
			// A full topic has no signal for room. The refusals also exercise the journal.
			batch = batch[refused:]
			time.Sleep(200 * time.Millisecond)
		}
	}
	return nil
}

func (w *world) soakReceive(count int) {
	for seen := map[string]bool{}; len(seen) < count; {
		got := w.receive(billing, min(count-len(seen), 1000))
		settlements := settlementsOf(ack, got...)
		for i, delivery := range got {
			message := delivery.GetMessage()
			if seen[message.GetId()] || !bytes.Equal(message.GetData(), soakData(message.GetId())) {
				w.Fatalf("%s came twice or with other data", message.GetId())
			}
			if seen[message.GetId()] = true; message.GetContentType() == "poison" {
				settlements[i].Action = deadLetter
			}
		}
		w.equal(w.settleOn(w.a, settlements...), settled)
	}
}

var (
	partByPath = map[string]string{
		"WAYBILL_TOPIC_": "topic", "WAYBILL_SUB_": "subscription", "WAYBILL_SHELF_": "shelf", "WAYBILL_CATALOG": "catalog",
		"WAYBILL_EVIDENCE": "evidence", "journal.db": "journal", string(filepath.Separator) + "index": "index",
	}
	partByMetric = map[string]string{"go_memstats_heap_inuse_bytes": "heap", "process_resident_memory_bytes": "resident"}
)

// measure returns the bytes that each part takes, on disk or in memory.
func measure(t *testing.T, process *procs.Waybill) map[string]int {
	use := map[string]int{}
	// Files come and go during the walk, so errors are passed over.
	_ = filepath.WalkDir(process.Dir, func(path string, entry fs.DirEntry, err error) error {
		for text, part := range partByPath {
			if err == nil && strings.Contains(strings.TrimPrefix(path, process.Dir), text) && !entry.IsDir() {
				if info, err := entry.Info(); err == nil {
					use[part] += int(info.Size())
				}
			}
		}
		return nil
	})
	response, err := http.Get("http://" + process.HTTPAddr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	for line := range strings.Lines(string(rig.Must(io.ReadAll(response.Body))(t))) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); partByMetric[name] != "" {
			use[partByMetric[name]] = int(rig.Must(strconv.ParseFloat(value, 64))(t))
		}
	}
	return use
}

func describe(use map[string]int) (text string) {
	for _, part := range slices.Sorted(maps.Keys(use)) {
		text += fmt.Sprintf("%s %.1f  ", part, float64(use[part])/mib)
	}
	return text
}
