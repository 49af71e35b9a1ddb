package report

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill/waybill/bench/result"
)

const (
	pageName  = "performance.md"
	chartName = "performance.svg"
	blockEnd  = "<!-- end -->"
)

// Write replaces the marked blocks of the performance page in dir, and its chart. The results are in the order wanted.
func Write(dir string, results []result.Result) error {
	path := filepath.Join(dir, pageName)
	stored, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page, groups := string(stored), map[string][]result.Result{}
	for _, measured := range results {
		groups[groupOf(measured)] = append(groups[groupOf(measured)], measured)
	}
	if len(groups["main"]) == 0 {
		return fmt.Errorf("the results have none of the main shapes, so %s is left as it is", path)
	}
	for name, block := range map[string]string{
		"main":       sideBySide(groups["main"]),
		"references": references(groups["main"]),
		"peer":       sideBySide(groups["peer"]),
		"self":       againstItself(groups["self"]),
		"held":       held(groups["self"]),
		"overload":   overload(groups["overload"]),
		"machine":    conditions(results),
	} {
		if page, err = replaceBlock(page, name, block); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, chartName), []byte(chart(groups["main"])), 0o644); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(page), 0o644)
}

func groupOf(measured result.Result) string {
	switch {
	case !strings.Contains(measured.Shape, "/"):
		return "main"
	case strings.HasPrefix(measured.Shape, "overload/"):
		return "overload"
	case sideAt(measured, 1).Name == "Dapr":
		return "peer"
	}
	return "self"
}

func replaceBlock(page, name, block string) (string, error) {
	start := "<!-- generated: " + name + " -->"
	before, rest, _ := strings.Cut(page, start)
	_, after, found := strings.Cut(rest, blockEnd)
	if !found {
		return "", fmt.Errorf("no block runs from %s to %s", start, blockEnd)
	}
	return before + start + "\n\n" + block + "\n" + blockEnd + after, nil
}

func conditions(results []result.Result) string {
	var lines []string
	for _, measured := range results {
		line := fmt.Sprintf("- %s; %d rounds of %g s.\n", measured.Machine, len(measured.Sides[0].Rates), measured.RoundSeconds)
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "")
}
