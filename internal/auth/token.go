package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// tokenPrefix lets people and secret scanners recognise a token.
const tokenPrefix = "waybill_"

type tokenHash = [sha256.Size]byte

// NewToken returns a secret, and the entry that makes a server accept it. A zero time means that it never expires.
// The secret is too random to guess, so a fast hash is enough.
func NewToken(name string, expires time.Time) (secret string, entry Token) {
	secret = tokenPrefix + rand.Text() + rand.Text()
	hash := sha256.Sum256([]byte(secret))
	entry = Token{Name: name, SHA256: hex.EncodeToString(hash[:])}
	if !expires.IsZero() {
		entry.Expires = expires.UTC().Format(time.RFC3339)
	}
	return secret, entry
}

// addToken takes an entry that has been validated.
func (g *Guard) addToken(entry Token) {
	hash, _ := hex.DecodeString(entry.SHA256)
	expires, _ := time.Parse(time.RFC3339, entry.Expires)
	g.tokens[tokenHash(hash)] = g.callerOf(identity{name: tokenSource + entry.Name, expires: expires})
}
