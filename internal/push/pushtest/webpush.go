package pushtest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var base64URL = base64.RawURLEncoding.EncodeToString

// Browser holds the keys of one Web Push subscription.
type Browser struct {
	Key  *ecdh.PrivateKey
	Auth []byte
}

func newBrowser() Browser {
	return Browser{must(ecdh.P256().GenerateKey(rand.Reader)), randomBytes(16)}
}

// subscription returns the JSON of a PushSubscription at the endpoint.
func (b Browser) subscription(endpoint string) string {
	keys := object{"p256dh": base64URL(b.Key.PublicKey().Bytes()), "auth": base64URL(b.Auth)}
	return string(must(json.Marshal(object{"endpoint": endpoint, "expirationTime": nil, "keys": keys})))
}

// decrypt follows the steps of RFC 8291, 3.4, with plain HMACs.
func (b Browser) decrypt(body []byte) ([]byte, error) {
	const headerSize = 16 + 4 + 1 + 65
	if len(body) < headerSize || len(body) > 4096 {
		return nil, errMalformed
	}
	salt, senderBytes := body[:16], body[21:headerSize]
	sender, err := ecdh.P256().NewPublicKey(senderBytes)
	if err != nil {
		return nil, err
	}
	mac := func(key []byte, parts ...[]byte) []byte {
		h := hmac.New(sha256.New, key)
		h.Write(slices.Concat(parts...))
		return h.Sum(nil)
	}
	material := mac(mac(b.Auth, must(b.Key.ECDH(sender))), []byte("WebPush: info\x00"), b.Key.PublicKey().Bytes(), senderBytes, []byte{1})
	root := mac(salt, material)
	key, nonce := mac(root, []byte("Content-Encoding: aes128gcm\x00\x01"))[:16], mac(root, []byte("Content-Encoding: nonce\x00\x01"))[:12]
	padded, err := must(cipher.NewGCM(must(aes.NewCipher(key)))).Open(nil, nonce, body[headerSize:], nil)
	plaintext, last := bytes.CutSuffix(bytes.TrimRight(padded, "\x00"), []byte{2})
	if err != nil || !last {
		return nil, errMalformed
	}
	return plaintext, nil
}

func startWebPush(s *Server) {
	vapid, browser := newP256Key(), newBrowser()
	s.Browser = browser
	s.Secret, s.Config.Subject = base64URL(must(vapid.Bytes())), "mailto:ops@shop.example"
	decode := func(r *http.Request, body []byte) (Received, error) {
		token, key, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "vapid t="), ", k=")
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return &vapid.PublicKey, nil },
			jwt.WithValidMethods([]string{"ES256"}), jwt.WithAudience("https://"+r.Host), jwt.WithExpirationRequired())
		if err != nil || key != base64URL(must(vapid.PublicKey.Bytes())) || claims.Subject == "" || time.Until(claims.ExpiresAt.Time) > 24*time.Hour {
			return Received{}, errUnauthentic
		}
		if _, err := strconv.ParseUint(r.Header.Get("TTL"), 10, 31); err != nil || r.Header.Get("Content-Encoding") != "aes128gcm" {
			return Received{}, errMalformed
		}
		message := Received{Address: browser.subscription("https://" + r.Host + r.URL.Path)}
		plaintext, err := browser.decrypt(body)
		if err == nil {
			err = json.Unmarshal(plaintext, &message.Content)
		}
		return message, err
	}
	url := s.serve(dialect{pattern: "POST /push/{id}", decode: decode, replies: map[Answer]reply{Accept: {status: 201}}, body: textBody})
	s.Address = browser.subscription(url + "/push/" + rand.Text())
}
