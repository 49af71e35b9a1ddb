package evidence

// index finds the entries of a queue by their key. Entries leave it in the order in which they came.
type index[Key comparable, Entry any] map[Key][]Entry

func (x index[Key, Entry]) add(k Key, e Entry) { x[k] = append(x[k], e) }

func (x index[Key, Entry]) dropOldest(k Key) {
	if entries := x[k]; len(entries) > 1 {
		x[k] = entries[1:]
	} else {
		delete(x, k)
	}
}

// latest returns a copy of up to limit entries with the key.
func (x index[Key, Entry]) latest(k Key, limit int) []Entry {
	entries := x[k]
	return append([]Entry(nil), entries[max(0, len(entries)-limit):]...)
}
