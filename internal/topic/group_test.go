package topic

import (
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/waybill/waybill/broker"
	"github.com/waybill/waybill/internal/idindex"
	"github.com/waybill/waybill/internal/stored"
	"github.com/waybill/waybill/publish"
)

var sample = publish.Message{
	ID: "order-1", Data: []byte("data"), Attributes: map[string]string{"b": "", "a": "1"}, ContentType: "text/plain", OrderingKey: "key",
	DeliverAt: time.Unix(5, 6).UTC(), ExpireAt: time.Unix(7, 8).UTC(), TraceParent: "parent", TraceState: "state",
}

func sampleRecord() []byte {
	encoded, _ := (&messageEncoder{hasher: idindex.NewHasher()}).encode(&sample, "producer")
	d := draft{first: 3, end: End{Time: 9, sealedUntil: 10}, level: publish.LevelSynced, entries: []encodedEntry{encoded, encodeMarker(KindTombstone, "order-2", idindex.Hash{1})}}
	return d.encode()
}

// The hand-written codec must be the format that stored.proto states, fingerprint included.
func TestARecordIsWhatItsSchemaSays(t *testing.T) {
	entry := &stored.TopicEntry{
		ContentType: "text/plain", Attributes: sample.Attributes, OrderingKey: "key", DeliverAt: 5e9 + 6, ExpireAt: 7e9 + 8, Data: []byte("data"),
	}
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(entry)
	if err != nil {
		t.Fatal(err)
	}
	fingerprint, marker := idindex.HashOf(content), idindex.Hash{1}
	entry.Id, entry.Fingerprint, entry.Producer, entry.Traceparent, entry.Tracestate = "order-1", fingerprint[:], "producer", "parent", "state"
	want := &stored.TopicRecord{FirstSequence: 3, StoredAt: 9, Level: 3, SealedUntil: 10, Entries: []*stored.TopicEntry{entry, {Kind: 1, Id: "order-2", Fingerprint: marker[:]}}}
	got := &stored.TopicRecord{}
	if err := proto.Unmarshal(sampleRecord(), got); err != nil || !proto.Equal(got, want) {
		t.Fatalf("got %v (%v)\nwant %v", got, err, want)
	}
}

func TestAMessageSurvivesItsRecordAndTwoShelves(t *testing.T) {
	want, data := Stored{Message: sample, Sequence: 3, StoredAt: stored.Time(9), Producer: "producer"}, sampleRecord()
	for range 3 {
		group, err := DecodeGroup(broker.Record{Data: data})
		if err != nil {
			t.Fatal(err)
		}
		entry, err := group.Entry(3)
		if got := entry.Stored(); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v (%v)", got, err)
		}
		if _, err := group.Entry(2); err == nil {
			t.Error("it has an entry before its first")
		}
		data = AppendToShelf(nil, &entry)
	}
}

func FuzzDecodeGroup(f *testing.F) {
	f.Add(sampleRecord())
	f.Fuzz(func(t *testing.T, data []byte) {
		group, err := DecodeGroup(broker.Record{Data: data})
		if err != nil {
			return
		}
		for place := range group.entries {
			if entry, err := group.Entry(group.First + uint64(place)); err == nil && len(entry.Stored().Message.Data) > len(data) {
				t.Error("an entry is larger than its record")
			}
		}
	})
}
