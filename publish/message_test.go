package publish_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/publish"
)

func attributes(count, keyBytes, valueBytes int) map[string]string {
	all := map[string]string{}
	for i := range count {
		all[fmt.Sprintf("%0*d", keyBytes, i)] = strings.Repeat("s", valueBytes)
	}
	return all
}

func TestValidateAcceptsEachLimitAndNamesTheFieldPastIt(t *testing.T) {
	type message = publish.Message
	text := func(bytes int) string { return strings.Repeat("s", bytes) }
	for want, build := range map[string]func(over int) message{
		"id has 257 bytes":                  func(over int) message { return message{ID: text(256 + over)} },
		"data has 1048577 bytes":            func(over int) message { return message{Data: []byte(text(1<<20 + over))} },
		"content_type has 257 bytes":        func(over int) message { return message{ContentType: text(256 + over)} },
		"ordering_key has 257 bytes":        func(over int) message { return message{OrderingKey: text(256 + over)} },
		"attributes has 101 entries":        func(over int) message { return message{Attributes: attributes(100+over, 3, 1)} },
		"a key of attributes has 257 bytes": func(over int) message { return message{Attributes: attributes(1, 256+over, 1)} },
		`attributes["0"]: value has 4097`:   func(over int) message { return message{Attributes: attributes(1, 1, 4096+over)} },
		"attributes has 65552 bytes in all": func(over int) message { return message{Attributes: attributes(16, 2, 4094+over)} },
		"attributes has an empty key":       func(over int) message { return message{Attributes: map[string]string{text(1 - over): ""}} },
		"deliver_at is more than 366 days":  func(over int) message { return message{DeliverAt: noon.AddDate(0, 0, 366).Add(time.Duration(over))} },
		"deliver_at must be after the":      func(over int) message { return message{DeliverAt: time.Unix(int64(1-over), 0)} },
		"expire_at must be after the":       func(over int) message { return message{ExpireAt: noon.AddDate(173+over, 0, 0)} },
		"expire_at must be after deliver":   func(over int) message { return message{DeliverAt: noon, ExpireAt: noon.Add(time.Duration(1 - over))} },
	} {
		at, past := build(0), build(1)
		if at.ID == "" {
			at.ID, past.ID = "order-1", "order-1"
		}
		if err := at.Validate(noon); err != nil {
			t.Errorf("just short of %q: %v", want, err)
		}
		if err := past.Validate(noon); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "sss") {
			t.Errorf("got %v, want %q and no content", err, want)
		}
	}
}

func TestValidateTakesAnyUTF8AndNothingElse(t *testing.T) {
	for text, valid := range map[string]bool{"a.*.> \x00\r\n": true, "注文🚚\ufeff\ufffd": true, "\xff": false, "\xed\xa0\x80": false} {
		for _, message := range []publish.Message{
			{ID: text}, {ID: "a", ContentType: text}, {ID: "a", OrderingKey: text},
			{ID: "a", Attributes: map[string]string{text: ""}}, {ID: "a", Attributes: map[string]string{"k": text}},
		} {
			if err := message.Validate(noon); (err == nil) != valid {
				t.Errorf("%+v gave %v", message, err)
			}
		}
	}
	if err := (&publish.Message{}).Validate(noon); err == nil || err.Error() != "id is required" {
		t.Errorf("no id gave %v", err)
	}
}

func TestClipLeavesValidUTF8(t *testing.T) {
	for text, want := range map[string]string{"": "", "abcd": "abcd", "abcde": "abcd", "ab注": "ab", "a\xffb": "ab"} {
		if got := publish.Clip(text, 4); got != want {
			t.Errorf("Clip(%q) = %q, want %q", text, got, want)
		}
	}
}
