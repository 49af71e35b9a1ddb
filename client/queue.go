package client

// doorbell wakes one goroutine. Rings that nobody has heard yet count as one.
type doorbell chan struct{}

func newDoorbell() doorbell { return make(doorbell, 1) }

func (d doorbell) ring() {
	select {
	case d <- struct{}{}:
	default:
	}
}

// broadcast wakes all who wait, and costs nothing while nobody does. Its owner's lock guards it.
type broadcast struct{ waiting chan struct{} }

func (b *broadcast) next() <-chan struct{} {
	if b.waiting == nil {
		b.waiting = make(chan struct{})
	}
	return b.waiting
}

func (b *broadcast) fire() {
	if b.waiting != nil {
		close(b.waiting)
		b.waiting = nil
	}
}

// queue is first in, first out. It reuses its room, which a slice that is cut from the front would not.
type queue[Item any] struct {
	items []Item
	head  int
}

func (q *queue[Item]) len() int { return len(q.items) - q.head }

func (q *queue[Item]) first() Item { return q.items[q.head] }

// all is valid until the next push.
func (q *queue[Item]) all() []Item { return q.items[q.head:] }

func (q *queue[Item]) push(item Item) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		kept := copy(q.items, q.all())
		clear(q.items[kept:])
		q.items, q.head = q.items[:kept], 0
	}
	q.items = append(q.items, item)
}

func (q *queue[Item]) pop() (item Item) {
	item, q.items[q.head] = q.items[q.head], item
	q.head++
	return item
}
