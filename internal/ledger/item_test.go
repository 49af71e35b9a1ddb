package ledger

import (
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
)

// The hand-written encoding must be the format that stored.proto states.
func TestAnItemIsWhatItsSchemaSays(t *testing.T) {
	item := &Item{
		Sequence: 1 << 40, IDHash: idindex.Hash{2}, Record: 3, KeyHash: 1 << 63, QueuedAt: -5, ExpireAt: 6, Due: 7, Size: 8, DataSize: 9,
		Attempt: 10, Deliveries: 11, State: Dead, Cause: Exhausted, Shelved: true, Reason: "gelöscht",
		open: true, turn: 12, released: 13, deadLettered: 14, history: []uint64{15, 1 << 50},
	}
	var read stored.LedgerItem
	if err := proto.Unmarshal(item.appendTo(nil), &read); err != nil {
		t.Fatal(err)
	}
	if got, err := decodeItem(&read); err != nil || !reflect.DeepEqual(got, item) {
		t.Errorf("got %+v (%v)", got, err)
	}
	fields := read.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if !read.ProtoReflect().Has(fields.Get(i)) {
			t.Errorf("%s is not written", fields.Get(i).Name())
		}
	}
}
