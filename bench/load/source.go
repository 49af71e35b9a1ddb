package load

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strconv"

	waybillv1 "github.com/waybill/waybill/gen/waybill/v1"
)

const (
	// BatchSize is how many messages a bulk call or a stream's request carries, unless they exceed batchBytes.
	BatchSize  = 100
	batchBytes = 2 << 20
	// A receiver holds at most this many unsettled messages, and this much data.
	windowMessages = 4000
	windowBytes    = 16 << 20
	textOffsets    = 4 << 20
)

// text is random, so that nothing gains by compressing, and printable, so that a JSON envelope need not encode it.
var text = func() []byte {
	random := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return base64.StdEncoding.AppendEncode(nil, random)
}()

// Source makes messages from their numbers. The same number always gives the same message.
type Source struct {
	Payload int
	// Decorate, if set, adds to a message.
	Decorate func(number int, message *waybillv1.Message)
	// Repeat, if set, may name an already published number to send in a number's place.
	Repeat func(number int) (earlier int, repeats bool)
}

// Message has an id of 32 hexadecimal digits that does not rise with the number.
func (s Source) Message(number int) *waybillv1.Message {
	if s.Repeat != nil {
		if earlier, repeats := s.Repeat(number); repeats {
			number = earlier
		}
	}
	scrambled := Scramble(number)
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], scrambled)
	binary.BigEndian.PutUint64(id[8:], uint64(number))
	message := &waybillv1.Message{Id: hex.EncodeToString(id[:]), Data: text[scrambled%textOffsets:][:s.Payload]}
	if s.Decorate != nil {
		s.Decorate(number, message)
	}
	return message
}

// Messages returns count messages from the number first on.
func (s Source) Messages(first, count int) []*waybillv1.Message {
	messages := make([]*waybillv1.Message, count)
	for i := range messages {
		messages[i] = s.Message(first + i)
	}
	return messages
}

// Fresh says how many of count messages from the number first on are no repeats.
func (s Source) Fresh(first, count int) int {
	fresh := count
	for number := first; s.Repeat != nil && number < first+count; number++ {
		if _, repeats := s.Repeat(number); repeats {
			fresh--
		}
	}
	return fresh
}

// Batch is how many messages go in one request.
func (s Source) Batch() int { return max(1, min(BatchSize, batchBytes/s.Payload)) }

// Window is how many unsettled messages a receiver holds.
func (s Source) Window() int { return min(windowMessages, windowBytes/s.Payload) }

// NumberOf recovers the number from a message's id.
func NumberOf(id string) (int, error) {
	if len(id) != 32 {
		return 0, fmt.Errorf("the benchmark published no message with the id %q", id)
	}
	number, err := strconv.ParseInt(id[16:], 16, 0)
	return int(number), err
}

// Scramble spreads consecutive numbers evenly.
func Scramble(number int) uint64 {
	product := uint64(number) * 0x9e3779b97f4a7c15
	return product ^ product>>32
}
