// Package receipt signs and checks the tokens that name one delivery.
package receipt

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash"
	"math"
)

const (
	// version also makes every receipt start with a letter, so that none looks like a command-line flag.
	version  = 1
	macBytes = 16
	maxBytes = 1 + 8 + 8 + 4*binary.MaxVarintLen64 + macBytes
)

// ErrInvalid is returned for anything that this deployment did not sign.
var ErrInvalid = errors.New("the receipt is damaged, or was not issued by this deployment")

var encoding = base64.RawURLEncoding.Strict()

// Claim is what a receipt says.
type Claim struct {
	Subscription uint64
	Incarnation  uint64
	// Record is where the subscription's log holds the hand-out.
	Record uint64
	// Sequence and the start of the id's hash name the message.
	Sequence uint64
	IDHash   [8]byte
	// Attempt counts the message's hand-outs.
	Attempt uint32
}

// Signer makes and checks receipts. It is not safe for concurrent use.
type Signer struct {
	mac  hash.Hash
	body [maxBytes + sha256.Size]byte
	sum  [sha256.Size]byte
	text [2 * maxBytes]byte
}

// NewSigner uses the key that all instances share.
func NewSigner(key []byte) *Signer { return &Signer{mac: hmac.New(sha256.New, key)} }

// Sign returns the receipt for a claim.
func (s *Signer) Sign(claim Claim) string {
	body := append(s.body[:0], version)
	body = binary.BigEndian.AppendUint64(body, claim.Subscription)
	body = append(body, claim.IDHash[:]...)
	for _, number := range [...]uint64{claim.Incarnation, claim.Record, claim.Sequence, uint64(claim.Attempt)} {
		body = binary.AppendUvarint(body, number)
	}
	return string(encoding.AppendEncode(s.text[:0], append(body, s.signature(body)...)))
}

// Verify returns the claim of a receipt that this key signed.
func (s *Signer) Verify(receipt string) (Claim, error) {
	if len(receipt) > encoding.EncodedLen(maxBytes) {
		return Claim{}, ErrInvalid
	}
	signed, err := encoding.AppendDecode(s.body[:0], append(s.text[:0], receipt...))
	if err != nil || len(signed) < 1+8+8+macBytes || signed[0] != version {
		return Claim{}, ErrInvalid
	}
	body := signed[:len(signed)-macBytes]
	if !hmac.Equal(signed[len(body):], s.signature(body)) {
		return Claim{}, ErrInvalid
	}
	var numbers [4]uint64
	rest := body[17:]
	for i := range numbers {
		number, used := binary.Uvarint(rest)
		if used <= 0 {
			return Claim{}, ErrInvalid
		}
		numbers[i], rest = number, rest[used:]
	}
	if len(rest) > 0 || numbers[3] > math.MaxUint32 {
		return Claim{}, ErrInvalid
	}
	return Claim{
		Subscription: binary.BigEndian.Uint64(body[1:]), IDHash: [8]byte(body[9:17]),
		Incarnation: numbers[0], Record: numbers[1], Sequence: numbers[2], Attempt: uint32(numbers[3]),
	}, nil
}

func (s *Signer) signature(body []byte) []byte {
	s.mac.Reset()
	s.mac.Write(body)
	return s.mac.Sum(s.sum[:0])[:macBytes]
}
