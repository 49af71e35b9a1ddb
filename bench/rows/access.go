package rows

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const (
	accessConfig = `access:
  tokens:
    - {name: bench, sha256: "%x"}
  grants:
    - callers: ["token:bench"]
      topics: {"bench-*": [publish, subscribe, inspect, admin]}
      subscriptions: {"bench-*": [subscribe, inspect, admin]}
`
	scrapeInterval = time.Second
)

// guarded compares a Waybill that checks a token and whose metrics are scraped with one that has neither.
func guarded(c *cell) []*system {
	token, file := rand.Text(), filepath.Join(c.Dir, "access.yaml")
	c.ok(os.WriteFile(file, fmt.Appendf(nil, accessConfig, sha256.Sum256([]byte(token))), 0o600))
	on := c.waybillWith(launch{args: []string{"--config", file}, token: token})
	off := c.waybillOnOwnBroker(launch{args: []string{"--http", "off"}}).named("both off")
	go func() {
		for c.ok(nil) && c.ok(scrape(c.ctx, on.instances[0].HTTPAddr, token)) {
			time.Sleep(scrapeInterval)
		}
	}()
	return []*system{on, off}
}

func scrape(ctx context.Context, address, token string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("the metrics answer " + response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// bearer sends a token with every call.
type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
