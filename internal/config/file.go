package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 4 << 20

// readFile decodes the file into config. It returns false if the file could not be read as YAML at all.
func readFile(path string, config *Config, r *report) bool {
	text, err := readLimited(path)
	if err != nil {
		r.addAt(origin{}, "", "%v", err)
		return false
	}
	d, seen := &decoder{report: r, file: path}, false
	// The library reads UTF-8 and UTF-16, and any kind of line ending.
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return true
		case err != nil:
			line, cause := explainSyntax(err)
			r.addAt(origin{path, line}, "", "%s", cause)
			return false
		case isNull(document.Content[0]):
		case seen:
			r.addAt(d.at(&document), "", "a second YAML document starts here; remove the ---")
			return true
		default:
			seen, r.origins[""] = true, d.at(document.Content[0])
			d.decode(document.Content[0], reflect.ValueOf(config).Elem(), "")
		}
	}
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	return text, err
}

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// syntaxHints add the usual reason to the library's messages.
var syntaxHints = [][2]string{
	{"cannot start any token", "indent with spaces, not tabs; remove any ``` line; quote a value that starts with @, % or `"},
	{"tab character", "indent with spaces, not tabs"},
	{"mapping values are not allowed", `check the indentation, and that a plain space (not a no-break one) follows each colon, here and on the line before; quote a value that holds ": "`},
	{"did not find expected", "check the indentation, quotes and brackets from here on"},
	{"UTF-", "save the file as UTF-8"},
	{"control characters", "save the file as plain UTF-8 text"},
}

func explainSyntax(err error) (line int, cause string) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1])
	for _, hint := range syntaxHints {
		if strings.Contains(parts[2], hint[0]) {
			return line, parts[2] + "; " + hint[1]
		}
	}
	return line, parts[2]
}
