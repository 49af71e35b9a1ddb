package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill/waybill/publish"
)

// maxHeldKeys bounds the memory of failed keys. Past it, a Publisher holds every key for good.
const maxHeldKeys = 100_000

// keyLine is one ordering key's messages that have no result, in order. At most one request has messages of a line,
// and those are its first. The server judges each message of a plain request by itself, so several of one line travel
// only as an atomic batch. Messages that have failed before, or are in doubt, go one at a time.
type keyLine struct {
	key     string
	waiting queue[*Pending]
	bytes   int
	// listed says that the line is in orderingKeys.ready.
	listed bool
	// heldBy is the message whose failure holds the key.
	heldBy *Pending
	// inDoubt is the AMBIGUOUS messages, which could yet be stored behind later ones.
	inDoubt []*Pending
}

// orderingKeys is the lines that have messages or are held. The Publisher's lock guards it.
type orderingKeys struct {
	lines                     map[string]*keyLine
	ready                     queue[*keyLine]
	readyMessages, readyBytes int
	held                      int
	overflowed                bool
}

func (k *orderingKeys) line(key string) *keyLine {
	line := k.lines[key]
	if line == nil {
		line = &keyLine{key: key}
		k.lines[key] = line
	}
	return line
}

// refusal is the failure of a new message with this key, if it is held.
func (k *orderingKeys) refusal(key string) publish.Failure {
	if key == "" || k.held == 0 && !k.overflowed {
		return publish.Failure{}
	}
	if line := k.lines[key]; line != nil && line.heldBy != nil {
		return keyHeldBy(line.heldBy.id)
	}
	if k.overflowed {
		return publish.CodeKeyHeld.Failure(fmt.Sprintf("more than %d ordering keys have failed, so this publisher holds them all", maxHeldKeys))
	}
	return publish.Failure{}
}

func (k *orderingKeys) add(key string, pending *Pending) {
	line := k.line(key)
	pending.line = line
	line.waiting.push(pending)
	line.bytes += pending.size
	if line.listed {
		k.readyMessages, k.readyBytes = k.readyMessages+1, k.readyBytes+pending.size
	} else if line.waiting.len() == 1 {
		k.list(line)
	}
}

func (k *orderingKeys) list(line *keyLine) {
	line.listed = true
	k.ready.push(line)
	k.readyMessages, k.readyBytes = k.readyMessages+line.waiting.len(), k.readyBytes+line.bytes
}

// fill gives a request the first messages of lines that are ready.
func (k *orderingKeys) fill(f *flight) {
	doubted := false
	for k.ready.len() > 0 && !f.full() {
		// An atomic batch has one doubt for all its members, so doubted messages stay out of it.
		line := k.ready.first()
		if doubted = doubted || !line.waiting.first().fresh(); doubted && f.atomic {
			return
		}
		k.ready.pop().listed = false
		k.readyMessages, k.readyBytes = k.readyMessages-line.waiting.len(), k.readyBytes-line.bytes
		for i, pending := range line.waiting.all() {
			if i > 0 && (doubted || f.full() || !pending.fresh()) {
				break
			}
			f.atomic = f.atomic || i > 0
			f.add(pending)
		}
	}
}

func (m *Pending) fresh() bool { return m.attempts == 0 && m.since.IsZero() }

// hold makes later messages with the key of one that has failed fail too.
func (k *orderingKeys) hold(key string, failed *Pending) {
	if key == "" || len(key) > publish.MaxOrderingKeyBytes {
		return
	}
	if k.overflowed && k.lines[key] == nil {
		return
	}
	line := k.line(key)
	if line.heldBy == nil {
		line.heldBy = failed
		k.held++
		k.overflowed = k.overflowed || k.held > maxHeldKeys
	}
	// A message that was never sent adds no doubt but its caller's, and remembering those would have no bound.
	if failed.result.Completion() == publish.Ambiguous && (failed.attempts > 0 || line.heldBy == failed) {
		line.inDoubt = append(line.inDoubt, failed)
	}
}

func (k *orderingKeys) dropIfIdle(line *keyLine) {
	if line.waiting.len() == 0 && line.heldBy == nil {
		delete(k.lines, line.key)
	}
}

// advance moves a line past its first message, which is confirmed.
func (p *Publisher) advance(line *keyLine) {
	line.bytes -= line.waiting.pop().size
	switch {
	case line.waiting.len() == 0:
		p.keys.dropIfIdle(line)
	case !line.waiting.first().confirmed():
		// Otherwise the next one is of the same request, and lands next.
		p.keys.list(line)
	}
}

// failLine ends a line whose first message has failed for good.
func (p *Publisher) failLine(line *keyLine) {
	failed := line.waiting.first()
	held := keyHeldBy(failed.id)
	for line.waiting.len() > 0 {
		pending := line.waiting.pop()
		if pending != failed {
			pending.refuse(held)
		}
		p.keys.hold(line.key, pending)
		p.finish(pending)
	}
	line.bytes = 0
}

// HeldKeys returns the ordering keys that wait for ResumeKey, sorted.
func (p *Publisher) HeldKeys() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var keys []string
	for key, line := range p.keys.lines {
		if line.heldBy != nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// ResumeKey lets a held ordering key be published again. So that none of the key's AMBIGUOUS messages can land behind
// later ones, it first resolves them, in order, and returns the findings: each is then HELD, or WITHDRAWN and in need
// of a new id. To keep their ids, retry them with Client.PublishBatch beforehand. On error the key stays held.
func (p *Publisher) ResumeKey(ctx context.Context, key string) ([]publish.Finding, error) {
	var findings []publish.Finding
	for {
		doubted := p.resumeUnlessInDoubt(key, len(findings))
		if doubted == nil {
			return findings, nil
		}
		finding, err := p.client.Resolve(ctx, p.topic, doubted.id, doubted.since)
		// Beyond the horizon its past stays unknown, but the id is withdrawn from now on, which is all that order needs.
		if failure, _ := finding.Failure(); err != nil && failure.Code() != publish.CodeBeyondHorizon {
			return findings, err
		}
		findings = append(findings, finding)
	}
}

// resumeUnlessInDoubt lifts a key's hold, or returns its next AMBIGUOUS message after those that are resolved.
func (p *Publisher) resumeUnlessInDoubt(key string, resolved int) *Pending {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := p.keys.lines[key]
	switch {
	case line == nil || line.heldBy == nil:
		return nil
	case resolved < len(line.inDoubt):
		return line.inDoubt[resolved]
	}
	line.heldBy, line.inDoubt = nil, nil
	p.keys.held--
	p.keys.dropIfIdle(line)
	return nil
}
