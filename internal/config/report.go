package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

const maxProblems = 100

// Problem is one thing that is wrong with the configuration.
type Problem struct {
	// Source is the file, variable or flag. Line and Key are set for the file.
	Source string
	Line   int
	Key    string
	Cause  string
}

func (p Problem) String() string {
	where := p.Source
	if p.Line > 0 {
		where = fmt.Sprintf("%s: line %d", where, p.Line)
	}
	return strings.Join(slices.DeleteFunc([]string{where, p.Key, p.Cause}, func(part string) bool { return part == "" }), ": ")
}

// Problems is everything that is wrong, in the order of the file.
type Problems []Problem

func (p Problems) Error() string {
	if len(p) == 1 {
		return p[0].String()
	}
	text := fmt.Sprintf("the configuration has %d problems:", len(p))
	if len(p) == maxProblems {
		text = fmt.Sprintf("the configuration has at least %d problems:", len(p))
	}
	for _, problem := range p {
		text += "\n  " + problem.String()
	}
	return text
}

// origin is where a value was given. Only the file has lines.
type origin struct {
	source string
	line   int
}

// report collects problems by key, such as "topics[0].name".
type report struct {
	origins  map[string]origin
	failed   map[string]bool
	problems Problems
}

// add reports a problem where the key's value was last given.
func (r *report) add(key, format string, args ...any) {
	r.addAt(r.origins[key], key, format, args...)
}

// addUnder reports a problem at a path such as {"grants", "0", "callers"}, on the line of the nearest part given.
func (r *report) addUnder(key string, path []string, cause string) {
	at := r.origins[key]
	for _, part := range path {
		if _, isIndex := r.origins[key+"["+part+"]"]; isIndex {
			key += "[" + part + "]"
		} else {
			key = child(key, part)
		}
		at = cmp.Or(r.origins[key], at)
	}
	if !r.failed[key] {
		r.addAt(at, key, "%s", cause)
	}
}

func (r *report) addAt(at origin, key, format string, args ...any) {
	if r.failed[key] = true; r.full() {
		return
	}
	if at.source != "" && at.line == 0 {
		key = ""
	}
	r.problems = append(r.problems, Problem{Source: at.source, Line: at.line, Key: key, Cause: fmt.Sprintf(format, args...)})
}

func (r *report) full() bool { return len(r.problems) == maxProblems }

// firstGiven returns the first of the keys that was given at all.
func (r *report) firstGiven(keys ...string) string {
	for _, key := range keys {
		if r.origins[key].source != "" {
			return key
		}
	}
	return ""
}

// requireFile leaves the name out of its message, because people paste a secret where its file's name belongs.
func (r *report) requireFile(key, path string) {
	if path == "" {
		return
	}
	file, err := os.Open(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		r.add(key, "the file cannot be read: %v", failure.Err)
		return
	}
	_ = file.Close()
}

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return r.problems
}
