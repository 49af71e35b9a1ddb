package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/waybill/waybill/publish"
)

func (p *publication) adviseOnDoubt(result publish.Result) {
	if failure, _ := result.Failure(); failure.Advice() == publish.RetryNever {
		p.notef("An earlier attempt may have been stored, and the same publish would end the same way. Do not use a new id.")
	} else if err := p.keepData(); err != nil {
		p.notef("The message may be stored. Its data could not be kept (%s), so give the same input to:\n  %s",
			err, p.retryCommand(result.UnresolvedSince()))
	} else {
		p.notef("The message may be stored, now or later. Do not use a new id. This retry is safe:\n  %s", p.retryCommand(result.UnresolvedSince()))
	}
	p.notef("To decide for good without sending it again:\n  %s", p.resolveCommand(result.MessageID(), result.UnresolvedSince()))
	p.remindOfToken()
}

func (p *publication) remindOfToken() {
	if p.connection.token != "" {
		p.notef("Your token is not shown; have it in WAYBILL_TOKEN.")
	}
}

// keepData copies data that cannot be read twice, such as a pipe's, to a private file for the retry.
func (p *publication) keepData() error {
	if p.file == "" || rereadable(p.file) {
		return nil
	}
	kept, err := os.CreateTemp("", "waybill-retry-*")
	if err != nil {
		return err
	}
	_, err = kept.Write(p.message.Data)
	if err = errors.Join(err, kept.Close()); err == nil {
		p.file = kept.Name()
	}
	return err
}

// rereadable is false for /dev/stdin and its like even where they stand for a regular file.
func rereadable(path string) bool {
	info, err := os.Stat(path)
	return path != "-" && !strings.HasPrefix(filepath.Clean(path), "/dev/") && err == nil && info.Mode().IsRegular()
}

// retryCommand repeats the publish with the same content. A zero since means that nothing is in doubt.
func (p *publication) retryCommand(since time.Time) verbatim {
	p.since = since
	var words []string
	p.cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		keep := flag.Changed && p.connection.flags.Lookup(flag.Name) == nil
		switch flag.Name {
		case "delay", "expire-in", "attempts":
			keep = false
		case "deliver-at", "expire-at", "unresolved-since":
			keep = flag.Value.String() != ""
		case "timeout":
			keep = keep && p.timeout > publishTimeout
		}
		if keep {
			words = append(words, flagWords(flag)...)
		}
	})
	return p.suggest(p.cmd.Name(), p.cmd.Flags().Args(), words...)
}
