package cli

import (
	"fmt"
	"io"
	"time"
)

// progress keeps one line up to date on a terminal, and is silent anywhere else.
type progress struct {
	terminal io.Writer
	next     time.Time
	shown    bool
}

func newProgress(stream io.Writer) *progress {
	if !isTerminal(stream) {
		return &progress{}
	}
	return &progress{terminal: stream}
}

// show calls describe at most ten times a second.
func (p *progress) show(describe func() string) {
	if p.terminal == nil || time.Now().Before(p.next) {
		return
	}
	p.next, p.shown = time.Now().Add(100*time.Millisecond), true
	fmt.Fprintf(p.terminal, "\r%s\x1b[K", describe())
}

// clear makes room for other output.
func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.terminal, "\r\x1b[K")
		p.shown = false
	}
}
