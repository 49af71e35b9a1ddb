package cli

import (
	"bytes"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/waybill/waybill/publish"
)

// dataView says how much of a message's data people get to see.
type dataView int

const (
	viewShort dataView = iota
	// viewWhole is for a message that will not come again.
	viewWhole
	viewNone
)

func (p *printer) printContent(message *publish.Message, view dataView) {
	p.field("content type", message.ContentType)
	p.field("ordering key", message.OrderingKey)
	p.field("deliver at", message.DeliverAt)
	p.field("expire at", message.ExpireAt)
	for _, key := range slices.Sorted(maps.Keys(message.Attributes)) {
		p.field("attribute", safeText(key)+"="+safeText(message.Attributes[key]))
	}
	const shortBytes = 2048
	switch data := message.Data; {
	case view == viewNone:
	case view == viewWhole && !isText(data):
		p.field("data in base64", base64.StdEncoding.EncodeToString(data))
	case view == viewWhole || len(data) <= shortBytes && isText(data):
		p.printText(string(data))
	default:
		p.field("data", glimpse(data)+" "+plural(len(data), "byte")+"; --output saves them")
	}
}

// printText keeps the lines of a text, and sets each further one off so that none passes for ours.
func (p *printer) printText(text string) {
	name, margin := "data", ""
	if strings.Contains(strings.TrimSuffix(text, "\n"), "\n") {
		margin = "| "
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSuffix(line, "\n"); !harmless(strings.ReplaceAll(line, "\t", " ")) {
			line = safeText(line)
		}
		p.linef(fieldFormat, name, verbatim(margin+line))
		name = ""
	}
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// glimpse fits data into a table's cell.
func glimpse(data []byte) string {
	const limit = 48
	switch {
	case !isText(data):
		return "(binary)"
	case len(data) > limit:
		return safeText(publish.Clip(string(data[:limit]), limit)) + "..."
	default:
		return safeText(string(data))
	}
}
