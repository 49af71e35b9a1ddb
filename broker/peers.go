package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	newsSubject   = "waybill.news"
	greetInterval = 2 * time.Second
	peerLifetime  = 5 * greetInterval
	greeting      = "hello"
	// arrival is a greeting that asks for one back.
	arrival = "who is there"
)

// News is a hint about a log. Hints only save time: any may be lost, and nothing is concluded from one.
type News struct {
	// Writer tells the instances apart. It is empty when the news is that this instance has reconnected.
	Writer string
	// Head is the log's last sequence, as far as the writer knows.
	Head uint64
	// Losses is how many races in a row the writer has lost. Zero means that it has just appended.
	Losses int
}

// peers passes news between the instances that share a broker. A lone instance sends none.
type peers struct {
	conn     *Conn
	lastSeen atomic.Int64

	mu       sync.RWMutex
	watchers map[string]func(News)
}

func newPeers(conn *Conn) *peers { return &peers{conn: conn, watchers: map[string]func(News){}} }

func (p *peers) listen(nc *nats.Conn) error {
	_, err := nc.Subscribe(newsSubject, p.hear)
	return err
}

func (p *peers) hear(message *nats.Msg) {
	p.lastSeen.Store(time.Now().UnixNano())
	if string(message.Data) == arrival {
		p.send([]byte(greeting))
		return
	}
	var name string
	var news News
	if _, err := fmt.Sscan(string(message.Data), &name, &news.Writer, &news.Head, &news.Losses); err != nil {
		return
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	if watch := p.watchers[name]; watch != nil {
		watch(news)
	}
}

func (p *peers) alone() bool { return time.Since(time.Unix(0, p.lastSeen.Load())) > peerLifetime }

func (p *peers) send(data []byte) {
	if up := p.conn.link.Load(); up != nil {
		_ = up.nc.Publish(newsSubject, data)
	}
}

func (p *peers) greet() {
	ticker := time.NewTicker(greetInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.conn.closed:
			return
		case <-ticker.C:
			p.send([]byte(greeting))
		}
	}
}

func (p *peers) connected() {
	if p.conn.shared {
		p.send([]byte(arrival))
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, watch := range p.watchers {
		watch(News{})
	}
}

// Watch passes the log's news to a function that must not block, until stop is called.
func (l *Log) Watch(watch func(News)) (stop func()) {
	p := l.conn.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers[l.name] = watch
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watchers, l.name)
	}
}

// Announce tells the other instances, if there are any, where the log ends and how many races this one has lost.
func (l *Log) Announce(head uint64, losses int) {
	if p := l.conn.peers; losses > 0 || !p.alone() {
		p.send(fmt.Append(nil, l.name, " ", l.conn.writer, " ", head, " ", losses))
	}
}
