package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill/waybill/bench/result"
)

func TestNumbersKeepThreeDigits(t *testing.T) {
	for value, want := range map[float64]string{0.126: "0.13", 2: "2", 12.34: "12.3", 100: "100", 999.6: "1k", 45_678: "45.7k", 1_234_567: "1.23M"} {
		if got := number(value); got != want {
			t.Errorf("%g is shown as %s, want %s", value, got, want)
		}
	}
}

func TestWriteFillsThePageAndCanBeRepeated(t *testing.T) {
	dir := t.TempDir()
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", pageName))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, pageName), page, 0o600); err != nil {
		t.Fatal(err)
	}
	write := func() string {
		sides := []result.Side{
			{Name: "Waybill", Median: result.Figures{result.Rate: 30_000, result.P50: 1.5}},
			{Name: "Dapr", Median: result.Figures{result.Rate: 6000, result.P50: 9}},
		}
		if err := Write(dir, []result.Result{{Shape: "unary64", Title: "many callers", Payload: 256, Ratio: 5, Sides: sides}}); err != nil {
			t.Fatal(err)
		}
		written, err := os.ReadFile(filepath.Join(dir, pageName))
		if err != nil {
			t.Fatal(err)
		}
		return string(written)
	}
	first := write()
	if row := "| many callers | 256 B | 30k | 6k | **5x** | 1.5 / 9 |"; !strings.Contains(first, row) {
		t.Errorf("the page lacks %s", row)
	}
	if write() != first {
		t.Error("writing again changed the page")
	}
	if chart, err := os.ReadFile(filepath.Join(dir, chartName)); err != nil || !strings.Contains(string(chart), "30k (5x)") {
		t.Errorf("the chart lacks the result: %v", err)
	}
}
