package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill/waybill/internal/config"
)

// timeFlag takes RFC 3339 only: a time without a zone would be a guess.
type timeFlag struct{ at *time.Time }

func (timeFlag) Type() string { return "TIME" }

func (f timeFlag) String() string {
	if f.at.IsZero() {
		return ""
	}
	return exactTime(*f.at)
}

func (f timeFlag) Set(text string) error {
	at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil || at.IsZero() {
		return errors.New("write a time with its zone, such as 2027-03-01T09:30:00Z or 2027-03-01T10:30:00+01:00")
	}
	*f.at = at
	return nil
}

func exactTime(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

// durationFlag is never negative, and takes whole days as well as Go's units.
type durationFlag struct{ length *time.Duration }

func (durationFlag) Type() string { return "DURATION" }

func (f durationFlag) String() string {
	if *f.length == 0 {
		return ""
	}
	return display(*f.length)
}

func (f durationFlag) Set(text string) (err error) {
	*f.length, err = config.ParseDuration(text)
	return err
}

// settingFlag is a durationFlag for a setting of the API, where 0 stands for the default.
type settingFlag struct {
	durationFlag
	setting **durationpb.Duration
}

func newSettingFlag(setting **durationpb.Duration) settingFlag {
	return settingFlag{durationFlag{new(time.Duration)}, setting}
}

func (f settingFlag) Set(text string) error {
	err := f.durationFlag.Set(text)
	if *f.setting = nil; *f.length != 0 {
		*f.setting = durationpb.New(*f.length)
	}
	return err
}

type sizeFlag struct{ bytes *uint64 }

func (sizeFlag) Type() string { return "SIZE" }

func (f sizeFlag) String() string { return strconv.FormatUint(*f.bytes, 10) }

func (f sizeFlag) Set(text string) error { return (*config.Size)(f.bytes).UnmarshalText([]byte(text)) }

// givenSettings names the API's fields for the settings that the command line gave.
func givenSettings(settings *pflag.FlagSet) (fields []string, err error) {
	var names []string
	settings.VisitAll(func(flag *pflag.Flag) {
		if names = append(names, "--"+flag.Name); flag.Changed {
			fields = append(fields, strings.ReplaceAll(flag.Name, "-", "_"))
		}
	})
	if len(fields) == 0 {
		return nil, usagef("give a setting to change: %s", strings.Join(names, ", "))
	}
	return fields, nil
}
