package topic

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"github.com/waybill/waybill/broker"
)

const (
	// CacheBytes bounds the records that an instance keeps for its receivers, over all topics.
	CacheBytes     = 64 << 20
	readAheadBytes = 256 << 10
)

type cacheKey struct {
	log    string
	record uint64
}

// Cache keeps recently used records, so that receivers who keep up never read from the broker.
type Cache struct {
	reads singleflight.Group

	mu     sync.Mutex
	groups *simplelru.LRU[cacheKey, *Group]
	bytes  int
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	cache := &Cache{}
	// The size is positive, which is all that NewLRU checks.
	cache.groups, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, group *Group) { cache.bytes -= group.weight() })
	return cache
}

func (g *Group) weight() int { return g.bytes + 24*cap(g.entries) + 32*len(g.shelved) + 256 }

func (c *Cache) put(log *broker.Log, group *Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := cacheKey{log.Name(), group.Record}
	c.groups.Remove(key)
	c.groups.Add(key, group)
	for c.bytes += group.weight(); c.bytes > CacheBytes; {
		c.groups.RemoveOldest()
	}
}

// drop forgets a log's records, for when the broker may have lost some and stored others in their place.
func (c *Cache) drop(log *broker.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.groups.Keys() {
		if key.log == log.Name() {
			c.groups.Remove(key)
		}
	}
}

// Load returns a record that the log is known to hold.
func (c *Cache) Load(ctx context.Context, log *broker.Log, record uint64) (*Group, error) {
	c.mu.Lock()
	group, cached := c.groups.Get(cacheKey{log.Name(), record})
	c.mu.Unlock()
	if cached {
		return group, nil
	}
	// Subscriptions of one topic tend to want the same record at once. The read outlives any one of them.
	read := c.reads.DoChan(log.Name()+" "+strconv.FormatUint(record, 36), func() (any, error) {
		return c.read(context.WithoutCancel(ctx), log, record)
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-read:
		group, _ := result.Val.(*Group)
		return group, result.Err
	}
}

func (c *Cache) read(ctx context.Context, log *broker.Log, record uint64) (wanted *Group, err error) {
	records, err := log.Read(ctx, record, readAheadBytes, true)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		group, err := DecodeGroup(record)
		if err != nil {
			return nil, err
		}
		c.put(log, group)
		if wanted == nil {
			wanted = group
		}
	}
	if wanted == nil {
		return nil, fmt.Errorf("log %s does not have record %d", log.Name(), record)
	}
	return wanted, nil
}
