package cli

import (
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

func awkwardTexts() []string {
	texts := []string{"", "plain", "-n", "=x", "~", "a b", "it's", `"$HOME" $(id) \n %s !!`, "\x1b[2J\u009b\u202e", "-\t", "a\nb\n\n", "\n", "注文🚚", "\xff"}
	pieces := []string{"a", "7", " ", "'", `"`, `\`, "$", "`", "%", "\n", "\r", "\x1b", "-", "*", "(", ")", "#", ";", "é", "\u2028"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var text strings.Builder
		for range random.IntN(8) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		texts = append(texts, text.String())
	}
	return texts
}

// shellWords has a real shell split a command line into its words.
func shellWords(t *testing.T, line string) []string {
	t.Helper()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no POSIX shell")
	}
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+line).Output()
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}

func TestAShellReadsQuotedTextBackExactly(t *testing.T) {
	t.Parallel()
	texts := awkwardTexts()
	var line string
	for _, text := range texts {
		line += " " + shellQuote(text)
	}
	if got := shellWords(t, line); !slices.Equal(got, texts) {
		t.Errorf("got %q, want %q", got, texts)
	}
	requireNoControls(t, line)
}

func requireNoControls(t *testing.T, output string) {
	t.Helper()
	if strings.ContainsAny(output, "\x1b\r\a\b\x7f\u009b\u202e\u2028\ufffd") {
		t.Errorf("the output could control a terminal: %q", output)
	}
}

func TestEscapingJSONKeepsItsValue(t *testing.T) {
	t.Parallel()
	const text = "a\x7f\u009b\u202e é🚚\U000e0001"
	escaped := escapeInvisible([]byte(`"` + text + `"`))
	var got string
	if err := json.Unmarshal(escaped, &got); err != nil || got != text {
		t.Errorf("%s gave %q, %v", escaped, got, err)
	}
	requireNoControls(t, string(escaped))
}

func TestDurationsReadAndPrintAlike(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{"7d": "168h", "10m": "10m", "90m": "1h30m", "1h0m5s": "1h0m5s", "100ms": "100ms", "30": "", "-1s": "", "d": ""} {
		flag := durationFlag{new(time.Duration)}
		if err := flag.Set(text); (err == nil) != (want != "") || flag.String() != want {
			t.Errorf("%s gave %s, %v", text, flag, err)
		}
	}
}

func TestProgressRedrawsOneLineAndClearsIt(t *testing.T) {
	t.Parallel()
	var terminal, file strings.Builder
	for _, meter := range []*progress{{terminal: &terminal}, newProgress(&file)} {
		meter.show(func() string { return "1 of 2" })
		meter.clear()
		meter.clear()
	}
	if terminal.String() != "\r1 of 2\x1b[K\r\x1b[K" || file.Len() > 0 {
		t.Errorf("the terminal got %q and the file %q", &terminal, &file)
	}
}
