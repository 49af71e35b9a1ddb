package report

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/waybill/waybill/bench/result"
)

// The chart's layout, in pixels.
const (
	margin, labelWidth   = 20, 140
	panelWidth, barWidth = 350, 230
	headHeight           = 84
	rowHeight, barHeight = 46, 16
)

var colours = [2]string{"#1f6feb", "#8c959f"}

// chart draws Waybill's and Dapr's rates, with a panel for each payload size. Bars are linear and start at zero.
// Rates span three orders of magnitude, so each pair has its own scale.
func chart(results []result.Result) string {
	var titles []string
	var payloads []int
	var body strings.Builder
	for _, measured := range results {
		if !slices.Contains(titles, measured.Title) {
			label(&body, margin, headHeight+len(titles)*rowHeight+barHeight+5, "normal", measured.Title)
			titles = append(titles, measured.Title)
		}
		if !slices.Contains(payloads, measured.Payload) {
			label(&body, margin+labelWidth+len(payloads)*panelWidth, headHeight-12, "bold", size(measured.Payload))
			payloads = append(payloads, measured.Payload)
		}
		bars(&body, margin+labelWidth+slices.Index(payloads, measured.Payload)*panelWidth, headHeight+slices.Index(titles, measured.Title)*rowHeight, measured)
	}
	const title = "Messages a second at equal durability; each pair of bars has its own scale"
	label(&body, margin, 26, "bold", title)
	for i, name := range []string{"Waybill", "Dapr's JetStream component"} {
		box(&body, margin+i*90, 37, 12, 12, colours[i])
		label(&body, margin+i*90+17, 48, "normal", name)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>%s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, margin+labelWidth+len(payloads)*panelWidth, headHeight+len(titles)*rowHeight+margin/2, title, &body)
}

func bars(out *strings.Builder, x, y int, measured result.Result) {
	rates := [2]float64{measured.Sides[0].Median[result.Rate], sideAt(measured, 1).Median[result.Rate]}
	for i, rate := range rates {
		width, top := max(1, int(barWidth*rate/max(rates[0], rates[1]))), y+i*(barHeight+2)
		box(out, x, top, width, barHeight, colours[i])
		if i == 0 {
			label(out, x+width+6, top+barHeight-3, "bold", number(rate)+" ("+ratio(measured.Ratio)+")")
		} else {
			label(out, x+width+6, top+barHeight-3, "normal", number(rate))
		}
	}
}

func box(out *strings.Builder, x, y, width, height int, colour string) {
	fmt.Fprintf(out, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
}

func label(out *strings.Builder, x, y int, weight, text string) {
	fmt.Fprintf(out, `<text x="%d" y="%d" font-weight="%s">%s</text>`+"\n", x, y, weight, html.EscapeString(text))
}
