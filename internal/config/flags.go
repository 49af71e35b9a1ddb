package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const variablePrefix = "WAYBILL_"

// Setting is a value that the file, a variable and a flag can all give.
type Setting struct {
	Key, Flag, Variable string
	help                string
	field               reflect.StructField
}

// Settings lists them all.
func Settings() (settings []Setting) {
	fields, keys := fieldsOf(reflect.TypeFor[Config]())
	for _, key := range keys {
		if help := fields[key].Tag.Get("help"); help != "" {
			settings = append(settings, newSetting(key, strings.ReplaceAll(key, "_", "-"), help))
		}
	}
	for _, nested := range nestedSettings {
		settings = append(settings, newSetting(nested.key, nested.flag, nested.help))
	}
	return settings
}

func newSetting(key, flag, help string) Setting {
	field := reflect.StructField{Type: reflect.TypeFor[Config]()}
	for part := range strings.SplitSeq(key, ".") {
		fields, _ := fieldsOf(field.Type)
		index := slices.Concat(field.Index, fields[part].Index)
		field = fields[part]
		field.Index = index
	}
	return Setting{key, flag, variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")), help, field}
}

func (s Setting) in(config *Config) reflect.Value {
	return reflect.ValueOf(config).Elem().FieldByIndex(s.field.Index)
}

// placeholder is the word that stands for the value in help.
func (s Setting) placeholder() string {
	switch name := s.field.Type.Name(); {
	case s.Key == "data":
		return "DIR"
	case s.field.Tag.Get("path") != "":
		return "FILE"
	default:
		return cmp.Or(map[string]string{"Address": "ADDR", "OptionalAddress": "ADDR", "NATSURL": "URL", "Hosts": "NAMES", "Duration": "DURATION", "int": "N", "bool": "bool"}[name], "WORD")
	}
}

// flagText only keeps what was typed. Load reads it, so that all problems come together and none quotes a secret.
type flagText struct{ text, placeholder string }

func (f *flagText) String() string        { return f.text }
func (f *flagText) Type() string          { return f.placeholder }
func (f *flagText) Set(text string) error { f.text = text; return nil }

// AddFlags defines --config and a flag for each setting.
func AddFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.String("config", "", "read settings, topics and subscriptions from this YAML `FILE`")
	defaults := Default()
	for _, setting := range Settings() {
		value := &flagText{placeholder: setting.placeholder()}
		if preset := setting.in(&defaults); !preset.IsZero() {
			value.text = fmt.Sprint(preset)
		}
		flag := flags.VarPF(value, setting.Flag, "", setting.help)
		if setting.field.Type.Kind() == reflect.Bool {
			flag.NoOptDefVal = "true"
		}
	}
}

// Loaded is a configuration without problems.
type Loaded struct {
	Config
	// File is the file that was read, if any.
	File string
	// Warnings names variables that look like misspelt settings. Other programs set WAYBILL_ variables too.
	Warnings []string
}

// Load reads the file, then the variables, then the flags of AddFlags; the later overrides the earlier.
// An empty variable counts as unset. The error is a Problems.
func Load(flags *pflag.FlagSet, environment []string) (*Loaded, error) {
	variables := map[string]string{}
	for _, entry := range environment {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) {
			variables[name] = strings.TrimSpace(value)
		}
	}
	loaded := &Loaded{Config: Default(), File: variables[variablePrefix+"CONFIG"], Warnings: misspelt(variables)}
	if flag := flags.Lookup("config"); flag.Changed {
		loaded.File = flag.Value.String()
	}
	r := &report{origins: map[string]origin{}, failed: map[string]bool{}}
	if loaded.File != "" && !readFile(loaded.File, &loaded.Config, r) {
		return nil, r.err()
	}
	for _, setting := range Settings() {
		source, text := setting.Variable, variables[setting.Variable]
		if flag := flags.Lookup(setting.Flag); flag.Changed {
			source, text = "--"+setting.Flag, flag.Value.String()
		} else if text == "" {
			continue
		}
		r.origins[setting.Key] = origin{source: source}
		if err := setValue(setting.in(&loaded.Config), text); err != nil {
			r.add(setting.Key, "%v", err)
		}
	}
	loaded.check(r)
	if err := r.err(); err != nil {
		return nil, err
	}
	return loaded, nil
}

func misspelt(variables map[string]string) (warnings []string) {
	known := []string{"CONFIG"}
	for _, setting := range Settings() {
		known = append(known, strings.TrimPrefix(setting.Variable, variablePrefix))
	}
	for variable := range variables {
		name := strings.TrimPrefix(variable, variablePrefix)
		if meant := nearest(name, known); meant != "" && meant != name {
			warnings = append(warnings, fmt.Sprintf("%s is not a setting and is ignored; did you mean %s%s?", variable, variablePrefix, meant))
		}
	}
	slices.Sort(warnings)
	return warnings
}
