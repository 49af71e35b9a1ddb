package pushtest

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	apnsTeam   = "TEAM123456"
	apnsKeyID  = "KEY1234567"
	apnsBundle = "example.shop.app"
)

func startAPNs(s *Server) {
	key := newP256Key()
	s.Secret, s.Address = strings.TrimSpace(privatePEM(key)), randomHex(32)
	s.Config.TeamID, s.Config.KeyID, s.Config.BundleID = apnsTeam, apnsKeyID, apnsBundle
	s.Config.URL = s.serve(dialect{
		pattern: "POST /3/device/{token}",
		decode: func(r *http.Request, body []byte) (Received, error) {
			var claims jwt.RegisteredClaims
			token, err := jwt.ParseWithClaims(strings.TrimPrefix(r.Header.Get("Authorization"), "bearer "), &claims,
				func(*jwt.Token) (any, error) { return &key.PublicKey, nil }, jwt.WithValidMethods([]string{"ES256"}), jwt.WithIssuer(apnsTeam))
			if err != nil || token.Header["kid"] != apnsKeyID || claims.IssuedAt == nil || time.Since(claims.IssuedAt.Time) > time.Hour {
				return Received{}, errUnauthentic
			}
			return decodeAPNs(r, body)
		},
		replies: map[Answer]reply{
			Throttle: {429, "TooManyRequests"}, Unavailable: {503, "ServiceUnavailable"}, Refuse: {400, "BadTopic"},
			UnknownContact: {410, "Unregistered"}, Unauthorized: {403, "InvalidProviderToken"}, FailAfterAccepting: {500, "InternalServerError"},
		},
		body: func(h http.Header, r reply, _ string) object {
			h.Set("Apns-Id", strings.Join([]string{randomHex(4), randomHex(2), randomHex(2), randomHex(2), randomHex(6)}, "-"))
			if r.status == http.StatusGone {
				return object{"reason": r.code, "timestamp": time.Now().Add(-time.Hour).UnixMilli()}
			}
			return object{"reason": r.code}
		},
	})
}

func decodeAPNs(r *http.Request, body []byte) (Received, error) {
	message := Received{Address: r.PathValue("token"), Key: r.Header.Get("Apns-Collapse-Id")}
	var payload struct {
		APS struct {
			Alert            *struct{ Title, Body string }
			ContentAvailable int `json:"content-available"`
		}
	}
	var custom object
	if json.Unmarshal(body, &payload) != nil || json.Unmarshal(body, &custom) != nil ||
		r.ProtoMajor != 2 || len(body) > 4096 || len(message.Key) > 64 || r.Header.Get("Apns-Topic") != apnsBundle {
		return Received{}, errMalformed
	}
	switch kind := r.Header.Get("Apns-Push-Type"); {
	case kind == "alert" && payload.APS.Alert != nil:
		message.Content.Title, message.Content.Body = payload.APS.Alert.Title, payload.APS.Alert.Body
	case kind != "background" || payload.APS.ContentAvailable != 1 || r.Header.Get("Apns-Priority") != "5":
		return Received{}, errMalformed
	}
	if delete(custom, "aps"); len(custom) == 0 {
		return message, nil
	}
	err := json.Unmarshal(must(json.Marshal(custom)), &message.Content.Data)
	return message, err
}
