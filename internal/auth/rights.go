package auth

import (
	"slices"
	"strings"
)

// Rights is a set of rights. None implies another.
type Rights uint8

// The rights. On a topic, Subscribe is the right to attach a subscription to it.
const (
	Publish Rights = 1 << iota
	Subscribe
	Inspect
	Admin
	AnyRight = Publish | Subscribe | Inspect | Admin
)

var rightNames = []string{"publish", "subscribe", "inspect", "admin"}

// rightNamed is empty for an unknown name.
func rightNamed(name string) Rights {
	if bit := slices.Index(rightNames, name); bit >= 0 {
		return 1 << bit
	}
	return 0
}

// String lists the rights as alternatives.
func (r Rights) String() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(rightNames), func(name string) bool { return r&rightNamed(name) == 0 }), " or ")
}

// Kind tells topics from subscriptions, which may share a name.
type Kind string

// The kinds of thing that rights are granted on.
const (
	Topic        Kind = "topic"
	Subscription Kind = "subscription"
)

// pattern is the text between the stars. Unlike path.Match's, a star spans the slashes of a URI.
type pattern []string

func compile(text string) pattern { return strings.Split(text, "*") }

func (p pattern) matches(name string) bool {
	name, found := strings.CutPrefix(name, p[0])
	if !found || len(p) == 1 {
		return found && name == ""
	}
	for _, part := range p[1 : len(p)-1] {
		if _, name, found = strings.Cut(name, part); !found {
			return false
		}
	}
	return strings.HasSuffix(name, p[len(p)-1])
}

// namesAny reports whether any of the patterns matches any of a caller's names.
func namesAny(patterns, names []string) bool {
	return slices.ContainsFunc(patterns, func(text string) bool { return slices.ContainsFunc(names, compile(text).matches) })
}

// permission is rights on whatever matches a pattern.
type permission struct {
	kind    Kind
	pattern pattern
	rights  Rights
}

func (g Grant) permissions() (all []permission) {
	for kind, granted := range map[Kind]map[string][]string{Topic: g.Topics, Subscription: g.Subscriptions} {
		for text, names := range granted {
			one := permission{kind: kind, pattern: compile(text)}
			for _, name := range names {
				one.rights |= rightNamed(name)
			}
			all = append(all, one)
		}
	}
	return all
}
