package config

import (
	"encoding"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/waybill/waybill/publish"
)

// maxValues bounds what aliases can multiply a small file into.
const maxValues = 1_000_000

// decoder fills structs from YAML. Unlike the library's, it goes on after a problem and knows the line of each.
type decoder struct {
	*report
	file   string
	values int
}

func (d *decoder) at(node *yaml.Node) origin { return origin{d.file, node.Line} }

// follow resolves an alias. It returns nil once the file has used up its allowance.
func (d *decoder) follow(node *yaml.Node) *yaml.Node {
	if d.values++; d.values == maxValues {
		d.addAt(d.at(node), "", "with its aliases the file has more than %d values", maxValues)
	}
	switch {
	case d.values >= maxValues || d.full():
		return nil
	case node.Kind == yaml.AliasNode:
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func (d *decoder) decode(node *yaml.Node, target reflect.Value, key string) {
	if node = d.follow(node); node == nil {
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	_, isText := target.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := target.Kind(); {
	case !isText && kind == reflect.Struct:
		d.decodeStruct(node, target, key)
	case !isText && kind == reflect.Slice:
		d.decodeList(node, target, key)
	case !isText && kind == reflect.Map:
		d.decodeMap(node, target, key)
	case node.Kind != yaml.ScalarNode:
		d.add(key, "takes a single value; quote it if it starts with [ or {")
	case isNull(node):
		d.add(key, "has no value; give one, or remove the key")
	case !strings.HasPrefix(node.ShortTag(), "!!"):
		d.add(key, "starts with !, which YAML reads as a tag; put the value in single quotes")
	default:
		if err := setValue(target, node.Value); err != nil {
			d.add(key, "%v", err)
		}
	}
}

func (d *decoder) decodeList(node *yaml.Node, target reflect.Value, key string) {
	if node.Kind != yaml.SequenceNode {
		if !isNull(node) {
			d.add(key, `takes a list; start each entry with "- "`)
		}
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
	for i, entry := range node.Content {
		entryKey := fmt.Sprintf("%s[%d]", key, i)
		d.origins[entryKey] = d.at(entry)
		if d.decode(entry, target.Index(i), entryKey); d.values >= maxValues || d.full() {
			return
		}
	}
}

func (d *decoder) decodeMap(node *yaml.Node, target reflect.Value, key string) {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		d.add(key, "takes keys with values")
		return
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, pair := range d.pairs(node, key, 0) {
		value, entryKey := reflect.New(target.Type().Elem()).Elem(), child(key, pair.key.Value)
		d.origins[entryKey] = d.at(pair.key)
		d.decode(pair.value, value, entryKey)
		target.SetMapIndex(reflect.ValueOf(pair.key.Value).Convert(target.Type().Key()), value)
	}
}

func (d *decoder) decodeStruct(node *yaml.Node, target reflect.Value, key string) {
	fields, names := fieldsOf(target.Type())
	if node.Kind != yaml.MappingNode && !isNull(node) {
		d.add(key, `takes keys with values, such as "%s: ..." with a space after the colon`, names[0])
		return
	}
	for _, pair := range d.pairs(node, key, 0) {
		field, known := fields[pair.key.Value]
		if !known {
			// A line that lacks its colon becomes a key, password and all.
			shown := publish.Clip(pair.key.Value[:strings.IndexAny(pair.key.Value+":", ":=@")], 64)
			d.addAt(d.at(pair.key), key, "unknown key %q%s", shown, suggest(shown, names, "; the keys here are "+strings.Join(names, ", ")))
			continue
		}
		fieldKey := child(key, pair.key.Value)
		d.origins[fieldKey] = d.at(pair.key)
		d.decodeField(pair.value, target.FieldByIndex(field.Index), field.Tag, fieldKey)
	}
	if validator, ok := target.Addr().Interface().(interface{ Validate() error }); ok && d.values < maxValues && !d.full() {
		d.addInvalid(key, validator.Validate())
	}
}

func (d *decoder) decodeField(node *yaml.Node, target reflect.Value, tag reflect.StructTag, key string) {
	d.decode(node, target, key)
	switch {
	case d.failed[key]:
	case tag.Get("zero") == "refuse" && target.IsZero():
		// People write 0 for "no limit", and the server would read it as "the default".
		d.add(key, "must be above 0; leave the key out for the default")
	case tag.Get("path") != "" && target.String() != "" && !filepath.IsAbs(target.String()):
		target.SetString(filepath.Join(filepath.Dir(d.file), target.String()))
	}
}

// addInvalid reports each joined error, on the line of the key that it starts with if there is one.
func (d *decoder) addInvalid(key string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			d.addInvalid(key, one)
		}
		return
	}
	if err == nil {
		return
	}
	first := child(key, err.Error()[:strings.IndexAny(err.Error()+" ", " :,")])
	if !d.failed[first] {
		d.addAt(d.origins[d.firstGiven(first, key)], key, "%v", err)
	}
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's entries, and after them those that << merges in and it does not override.
func (d *decoder) pairs(node *yaml.Node, key string, depth int) (pairs []pair) {
	lines := map[string]int{}
	var merged []pair
	for entry := range slices.Chunk(node.Content, 2) {
		name := d.follow(entry[0])
		if name == nil {
			return nil
		}
		switch first, repeated := lines[name.Value]; {
		case name.ShortTag() == "!!merge":
			merged = append(merged, d.merge(entry[1], key, depth+1)...)
		case repeated:
			d.addAt(d.at(name), child(key, name.Value), "is already given on line %d", first)
		default:
			pairs, lines[name.Value] = append(pairs, pair{name, entry[1]}), name.Line
		}
	}
	for _, inherited := range merged {
		if _, overridden := lines[inherited.key.Value]; !overridden {
			pairs, lines[inherited.key.Value] = append(pairs, inherited), inherited.key.Line
		}
	}
	return pairs
}

func (d *decoder) merge(node *yaml.Node, key string, depth int) (pairs []pair) {
	const maxDepth = 32
	switch node = d.follow(node); {
	case node == nil:
	case depth > maxDepth:
		d.addAt(d.at(node), key, "<< is nested more than %d deep, or includes itself", maxDepth)
	case node.Kind == yaml.MappingNode:
		return d.pairs(node, key, depth)
	case node.Kind == yaml.SequenceNode:
		for _, one := range node.Content {
			pairs = append(pairs, d.merge(one, key, depth+1)...)
		}
	default:
		d.addAt(d.at(node), key, "<< takes an alias of keys with values")
	}
	return pairs
}

func child(key, name string) string {
	return strings.TrimPrefix(key+"."+publish.Clip(name, 64), ".")
}

// fieldsOf returns a struct's fields by key, with those of embedded structs, and the keys in order.
func fieldsOf(structure reflect.Type) (fields map[string]reflect.StructField, names []string) {
	fields = map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(structure) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			fields[name], names = field, append(names, name)
		}
	}
	return fields, names
}
