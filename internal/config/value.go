package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize"
)

var durationType = reflect.TypeFor[time.Duration]()

// setValue reads text alike from the file, a variable or a flag. No error quotes it, since it may be a secret.
func setValue(target reflect.Value, text string) error {
	if custom, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return custom.UnmarshalText([]byte(text))
	}
	switch {
	case target.Type() == durationType:
		length, err := ParseDuration(text)
		if err == nil {
			target.SetInt(int64(length))
		}
		return err
	case target.Kind() == reflect.String:
		target.SetString(text)
	case target.Kind() == reflect.Bool:
		on, known := truths[strings.ToLower(text)]
		if !known {
			return errors.New("write true or false")
		}
		target.SetBool(on)
	default:
		return setNumber(target, strings.ReplaceAll(text, "_", ""))
	}
	return nil
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

func setNumber(target reflect.Value, text string) error {
	if target.CanFloat() {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return errors.New("write a number, such as 2.5")
		}
		target.SetFloat(number)
		return nil
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, target.Type().Bits()-1)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return errors.New("the number is too large")
	case err != nil:
		return errors.New("write a whole number that is not negative, such as 3 or 1_000_000")
	}
	target.Set(reflect.ValueOf(number).Convert(target.Type()))
	return nil
}

var (
	durationPart  = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?|\.\d+)\s*([a-zµ]+)\s*`)
	durationUnits = map[time.Duration][]string{
		time.Nanosecond: {"ns"}, time.Microsecond: {"us", "µs"}, time.Millisecond: {"ms", "millisecond", "milliseconds"},
		time.Second: {"s", "sec", "secs", "second", "seconds"}, time.Minute: {"m", "min", "mins", "minute", "minutes"},
		time.Hour: {"h", "hr", "hrs", "hour", "hours"}, 24 * time.Hour: {"d", "day", "days"}, 7 * 24 * time.Hour: {"w", "week", "weeks"},
	}
	errDuration = errors.New("write a length of time with its unit, such as 500ms, 30s, 1h30m or 7d")
)

// ParseDuration reads lengths such as 30s, 1h 30m, 1.5d and 2 weeks. A capital M could be months, and is refused.
func ParseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	var total float64
	for {
		part := durationPart.FindStringSubmatch(text)
		if part == nil {
			return 0, errDuration
		}
		count, _ := strconv.ParseFloat(part[1], 64)
		unit := unitNamed(part[2])
		if total += count * float64(unit); unit == 0 || total >= math.MaxInt64 {
			return 0, errDuration
		}
		if text = text[len(part[0]):]; text == "" {
			return time.Duration(math.Round(total)), nil
		}
	}
}

func unitNamed(name string) time.Duration {
	for unit, names := range durationUnits {
		if slices.Contains(names, name) {
			return unit
		}
	}
	return 0
}

// Size is a number of bytes.
type Size uint64

// UnmarshalText reads sizes such as 4096, 500 MB, 10Gi and 1.5GiB.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(strings.ReplaceAll(string(text), "_", ""))
	// The library drops commas, which would read 1,5GiB as fifteen, and it would cut 1.000 down to one byte.
	if err != nil || slices.Contains(text, ',') || fractionalBytes.Match(text) {
		return errors.New("write a size such as 4096, 500MB or 1.5GiB")
	}
	*s = Size(bytes)
	return nil
}

var fractionalBytes = regexp.MustCompile(`\.\d*\s*[bB]?$`)

func oneOf[Word ~string](target *Word, text []byte, choices ...string) error {
	word := strings.ToLower(string(text))
	if !slices.Contains(choices, word) {
		return fmt.Errorf("must be one of %s%s", strings.Join(choices, ", "), suggest(word, choices, ""))
	}
	*target = Word(word)
	return nil
}

// suggest ends a message with the known word that was probably meant, or else with otherwise.
func suggest(given string, known []string, otherwise string) string {
	if meant := nearest(given, known); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return otherwise
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")

func nearest(given string, known []string) (meant string) {
	const longestName = 128
	if len(given) > longestName {
		return ""
	}
	given = withoutSeparators.Replace(strings.ToLower(given))
	least := min(len(given)/3, 3) + 1
	for _, word := range known {
		if distance := levenshtein.ComputeDistance(given, withoutSeparators.Replace(strings.ToLower(word))); distance < least {
			meant, least = word, distance
		}
	}
	return meant
}
