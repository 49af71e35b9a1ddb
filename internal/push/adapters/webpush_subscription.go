package adapters

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const (
	// pushRecordSize is the body that every push service must take.
	pushRecordSize = 4096
	// maxPushPlaintext is that less the header (86), the delimiter (1) and the tag (16).
	maxPushPlaintext    = 3993
	maxSubscriptionSize = 4096
)

// subscription is a browser's PushSubscription.
type subscription struct {
	endpoint *url.URL
	key      *ecdh.PublicKey
	auth     []byte
}

func parseSubscription(address string) (subscription, error) {
	if len(address) > maxSubscriptionSize {
		return subscription{}, fmt.Errorf("a Web Push contact point is limited to %d bytes", maxSubscriptionSize)
	}
	given := decode[struct {
		Endpoint string
		Keys     struct{ P256dh, Auth string }
	}]([]byte(address))
	endpoint, err := webURL("endpoint", given.Endpoint)
	if err != nil || endpoint.Scheme != "https" {
		return subscription{}, errors.New("a Web Push contact point is the JSON of a PushSubscription, with an https:// endpoint")
	}
	key, err := ecdh.P256().NewPublicKey(decodeKey(given.Keys.P256dh))
	if err != nil {
		return subscription{}, errors.New("keys.p256dh of the subscription is not a P-256 public key")
	}
	auth := decodeKey(given.Keys.Auth)
	if len(auth) != 16 {
		return subscription{}, errors.New("keys.auth of the subscription is not 16 bytes")
	}
	return subscription{endpoint, key, auth}, nil
}

var toURLAlphabet = strings.NewReplacer("+", "-", "/", "_", "=", "")

// decodeKey reads base64 in either alphabet, padded or not, as applications store keys. It returns nil for junk.
func decodeKey(text string) []byte {
	key, err := base64.RawURLEncoding.DecodeString(toURLAlphabet.Replace(text))
	if err != nil {
		return nil
	}
	return key
}

// encrypt writes one aes128gcm record (RFC 8188) under the keys of RFC 8291.
func (s subscription) encrypt(plaintext []byte) ([]byte, error) {
	ephemeral, err := ecdh.P256().GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	salt := make([]byte, 16)
	_, _ = rand.Read(salt) // It never fails.
	aead, nonce, err := s.deriveCipher(ephemeral, salt)
	if err != nil {
		return nil, err
	}
	const lastRecord = 2
	keyID := ephemeral.PublicKey().Bytes()
	header := slices.Concat(binary.BigEndian.AppendUint32(salt, pushRecordSize), []byte{byte(len(keyID))}, keyID)
	return aead.Seal(header, nonce, slices.Concat(plaintext, []byte{lastRecord}), nil), nil
}

func (s subscription) deriveCipher(ephemeral *ecdh.PrivateKey, salt []byte) (aead cipher.AEAD, nonce []byte, err error) {
	shared, sharedErr := ephemeral.ECDH(s.key)
	info := "WebPush: info\x00" + string(s.key.Bytes()) + string(ephemeral.PublicKey().Bytes())
	material, materialErr := hkdf.Key(sha256.New, shared, s.auth, info, 32)
	key, keyErr := hkdf.Key(sha256.New, material, salt, "Content-Encoding: aes128gcm\x00", 16)
	nonce, nonceErr := hkdf.Key(sha256.New, material, salt, "Content-Encoding: nonce\x00", 12)
	block, blockErr := aes.NewCipher(key)
	if err := errors.Join(sharedErr, materialErr, keyErr, nonceErr, blockErr); err != nil {
		return nil, nil, err
	}
	aead, err = cipher.NewGCM(block)
	return aead, nonce, err
}
