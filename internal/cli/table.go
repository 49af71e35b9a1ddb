package cli

import (
	"cmp"
	"fmt"
	"iter"
	"strings"
	"text/tabwriter"

	"google.golang.org/protobuf/proto"
)

// alignedRows bounds the rows that wait in memory to be aligned.
const alignedRows = 1000

// table says how a list looks to people.
type table[Row proto.Message] struct {
	// header separates its columns with tabs.
	header  string
	cells   func(Row) []any
	ifEmpty string
	// limit is the most rows to print. Zero means all.
	limit uint
}

// print writes aligned rows, or JSON lines.
func (t table[Row]) print(p *printer, rows iter.Seq2[Row, error]) error {
	aligned := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	defer aligned.Flush()
	var count uint
	for row, err := range rows {
		if err != nil {
			return err
		}
		if count++; t.limit > 0 && count > t.limit {
			_ = aligned.Flush()
			p.notef("There are more. Raise --max, or give --max 0 for all.")
			break
		}
		if p.json(row, nil); p.asJSON {
			continue
		}
		if count == 1 {
			fmt.Fprintln(aligned, t.header)
		}
		if fmt.Fprintln(aligned, t.line(row)); count%alignedRows == 0 {
			_ = aligned.Flush()
		}
	}
	if count == 0 && !p.asJSON {
		p.notef("%s", t.ifEmpty)
	}
	return nil
}

func (t table[Row]) line(row Row) string {
	var texts []string
	for _, cell := range t.cells(row) {
		texts = append(texts, cmp.Or(safeText(display(cell)), "-"))
	}
	return strings.Join(texts, "\t")
}

// rowsOf presents a list that is already in memory as one that is paged.
func rowsOf[Row any](list []Row) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for _, row := range list {
			if !yield(row, nil) {
				return
			}
		}
	}
}
