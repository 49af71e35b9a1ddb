package receipt

import (
	"math"
	"testing"
)

var claims = []Claim{
	{Subscription: 7, Record: 2, Sequence: 1, Attempt: 1},
	{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64, [8]byte{1, 2, 3, 4, 5, 6, 7, 8}, math.MaxUint32},
}

func TestOnlyTheSignedTextVerifies(t *testing.T) {
	signer := NewSigner([]byte("key"))
	for _, claim := range claims {
		text := signer.Sign(claim)
		if got, err := signer.Verify(text); err != nil || got != claim || text[0] == '-' {
			t.Fatalf("%s gave %+v, %v", text, got, err)
		}
		if _, err := NewSigner([]byte("another deployment")).Verify(text); err == nil {
			t.Error("another key accepts it")
		}
		for i := range text {
			for _, damaged := range []string{text[:i], text[:i] + string(text[i]^1) + text[i+1:], text[:i] + "A" + text[i:]} {
				if _, err := signer.Verify(damaged); err == nil {
					t.Errorf("%s is accepted", damaged)
				}
			}
		}
	}
}

func FuzzVerify(f *testing.F) {
	for _, claim := range claims {
		f.Add(NewSigner([]byte("key")).Sign(claim))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if claim, err := NewSigner([]byte("key")).Verify(text); err == nil && claim != claims[0] && claim != claims[1] {
			t.Errorf("%q says %+v, which was never signed", text, claim)
		}
	})
}
