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
	CacheBytes = 64 << 20
	// A record that is missed is read with its neighbours. A scan has a longer run read in the background.
	missBytes = 256 << 10
	runBytes  = 3 << 20
	// runsAhead covers what one round hands to a stream, so that the round does not wait for the broker.
	runsAhead = 3
)

type cacheKey struct {
	log    string
	record uint64
}

// Cache keeps recently used records, so that receivers who keep up never read from the broker.
type Cache struct {
	reads   singleflight.Group
	regions regions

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

func (g *Group) weight() int { return g.Bytes() + 8*cap(g.entries) + 32*len(g.shelved) + 256 }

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
	return c.load(ctx, log, record, missBytes)
}

// find returns nil if the record is not cached.
func (c *Cache) find(log *broker.Log, record uint64) *Group {
	c.mu.Lock()
	defer c.mu.Unlock()
	group, _ := c.groups.Get(cacheKey{log.Name(), record})
	return group
}

func (c *Cache) load(ctx context.Context, log *broker.Log, record uint64, maxBytes int) (*Group, error) {
	if group := c.find(log, record); group != nil {
		return group, nil
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-c.startRead(log, record, maxBytes):
		group, _ := result.Val.(*Group)
		return group, result.Err
	}
}

// readAhead keeps runsAhead runs read, if a scan has reached the first record of one.
func (c *Cache) readAhead(log *broker.Log, reached *Group, lastRecord uint64) {
	if reached.afterRun == 0 || reached.afterRun > lastRecord || reached.runReached.Swap(true) {
		return
	}
	go func() {
		for group, runs := reached, 0; group != nil && group.afterRun != 0 && group.afterRun <= lastRecord && runs < runsAhead; runs++ {
			group, _ = c.load(context.Background(), log, group.afterRun, runBytes)
		}
	}()
}

// startRead shares one read among all who want the record, as a topic's subscriptions tend to at the same moment.
func (c *Cache) startRead(log *broker.Log, record uint64, maxBytes int) <-chan singleflight.Result {
	return c.reads.DoChan(log.Name()+" "+strconv.FormatUint(record, 36), func() (any, error) { return c.read(log, record, maxBytes) })
}

func (c *Cache) read(log *broker.Log, record uint64, maxBytes int) (wanted *Group, err error) {
	// The read outlives any one caller, and ends by itself if the broker is silent.
	var records []broker.Record
	if maxBytes == runBytes {
		records, err = log.ReadRun(context.Background(), record, maxBytes)
	} else {
		records, err = log.Read(context.Background(), record, maxBytes, true)
	}
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		group, err := DecodeGroup(record)
		if err != nil {
			return nil, err
		}
		if wanted == nil && len(group.entries) > 0 {
			wanted = group
			wanted.afterRun = records[len(records)-1].Next
		}
		c.put(log, group)
	}
	if wanted == nil || wanted.Record != record {
		return nil, fmt.Errorf("log %s has no entries in record %d", log.Name(), record)
	}
	return wanted, nil
}
