package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// syncIfFile makes output durable if it was redirected to a file.
func syncIfFile(stream io.Writer) error {
	if file, isFile := stream.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}

// harmless is false for control characters, and for invisible ones such as those that reorder text.
func harmless(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
}

// safeText quotes text that could otherwise control the terminal or pass for another line.
func safeText(text string) string {
	if harmless(text) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

// safeLines is safeText for a message whose line breaks and tabs are our own.
func safeLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = safeText(line)
	}
	return strings.Join(lines, "\n")
}

// shellQuote makes text one word for any POSIX shell, with nothing in it that controls a terminal.
func shellQuote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@="
	if text != "" && text[0] != '=' && strings.Trim(text, plain) == "" {
		return text
	}
	// Command substitution drops final line breaks, so those stay literal.
	body := strings.TrimRight(text, "\n")
	if harmless(body) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var format strings.Builder
	for i, b := range []byte(body) {
		if b < ' ' || b > '~' || strings.IndexByte(`%\'"!`, b) >= 0 || i == 0 && b == '-' {
			fmt.Fprintf(&format, `\%03o`, b)
		} else {
			format.WriteByte(b)
		}
	}
	word := `"$(printf '` + format.String() + `')"`
	if body != text {
		word += "'" + text[len(body):] + "'"
	}
	return word
}
