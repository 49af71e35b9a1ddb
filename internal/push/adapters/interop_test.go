//go:build interop

// These tests check the adapters against other people's implementations. They
// need mailpit and node on PATH, and the npm package http_ece on NODE_PATH.

package adapters_test

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/waybill/waybill/internal/push/provider"
	"github.com/waybill/waybill/internal/push/pushtest"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// startMailpit returns the addresses of its SMTP server and its API.
func startMailpit(t *testing.T, r *rig, tlsFlag string) (smtp, api string) {
	smtp, api = freeAddress(t), freeAddress(t)
	certificate, key := pushtest.Certificate()
	cmd := exec.CommandContext(t.Context(), "mailpit", "--smtp", smtp, "--listen", api, tlsFlag,
		"--disable-version-check", "--smtp-disable-rdns", "--database", t.TempDir()+"/mail.db",
		"--smtp-tls-cert", writeFile(t, certificate), "--smtp-tls-key", writeFile(t, key),
		"--smtp-auth-file", writeFile(t, r.Config.Username+":"+r.Secret))
	log, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	lines := bufio.NewScanner(log)
	for lines.Scan() && !strings.Contains(lines.Text(), "accessible via") {
		t.Log(lines.Text())
	}
	// It logs just before it listens.
	for _, address := range []string{smtp, api} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			if conn, err := net.Dial("tcp", address); err == nil {
				_ = conn.Close()
				break
			} else if time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
	}
	return smtp, "http://" + api
}

func TestMailpit(t *testing.T) {
	for scheme, tlsFlag := range map[string]string{"smtp": "--smtp-require-starttls", "smtps": "--smtp-require-tls"} {
		t.Run(scheme, func(t *testing.T) {
			r := newRig(t, "smtp")
			address, api := startMailpit(t, r, tlsFlag)
			r.Config.URL = scheme + "://" + address
			request := r.Request()
			request.Content = provider.Content{
				Title: strings.Repeat("Größe 📦 ", 9) + "\r\nBcc: extra@evil.example", Body: "a=b\r\n.\r\n" + strings.Repeat("é", 2000), HTML: "<p>Größe</p>",
			}
			if got := r.adapter().Judge(r.adapter().Send(t.Context(), request)); got.String() != "ACCEPTED: answered, status 250" {
				t.Fatalf("got %v", got)
			}
			response, err := http.Get(api + "/api/v1/message/latest")
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			var got struct {
				MessageID, Subject, Text, HTML string
				To, Bcc                        []struct{ Address string }
			}
			if err := json.NewDecoder(response.Body).Decode(&got); err != nil {
				t.Fatal(err)
			}
			want := request.Content
			if got.Subject != strings.Replace(want.Title, "\r\n", " ", 1) || got.Text != want.Body || got.HTML != want.HTML ||
				got.MessageID != request.Key+"@shop.example" || len(got.To) != 1 || got.To[0].Address != r.Address || len(got.Bcc) != 0 {
				t.Errorf("Mailpit holds %+v", got)
			}
			r.provider, r.Config.SecretFile = nil, writeFile(t, "wrong")
			r.expect(auth, request)
		})
	}
}

const decryptScript = `
const [key, authSecret] = process.argv.slice(1).map((text) => Buffer.from(text, "base64"));
const privateKey = require("crypto").createECDH("prime256v1");
privateKey.setPrivateKey(key);
const body = require("fs").readFileSync(0);
process.stdout.write(require("http_ece").decrypt(body, { version: "aes128gcm", privateKey, authSecret }));
`

func TestHTTPECEDecryptsWebPush(t *testing.T) {
	r := newRig(t, "webpush")
	for _, body := range []string{"Größe 📦", strings.Repeat("x", r.adapter().Capabilities().MaxContent-len(`{"body":""}`))} {
		request := r.Request()
		request.Content = provider.Content{Body: body}
		encode := base64.StdEncoding.EncodeToString
		cmd := exec.CommandContext(t.Context(), "node", "-e", decryptScript, encode(r.Browser.Key.Bytes()), encode(r.Browser.Auth))
		cmd.Stdin = bytes.NewReader(r.deliver(request).Body)
		if got, err := cmd.CombinedOutput(); err != nil || string(got) != `{"body":"`+body+`"}` {
			t.Errorf("%v: %s", err, got)
		}
	}
}
