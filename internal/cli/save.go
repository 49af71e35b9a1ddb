package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/waybill/waybill/publish"
)

// destination is where messages' data is saved, byte for byte, if anywhere.
type destination struct{ file, directory string }

func (d *destination) addFileFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&d.file, "output", "o", "", "save the data in `FILE`, which must not hold other data; - for standard output")
}

// raw says that standard output carries the data and nothing else.
func (d *destination) raw() bool { return d.file == "-" }

func (d *destination) view(unsaved dataView) dataView {
	if d.file+d.directory != "" {
		return viewNone
	}
	return unsaved
}

// prepare finds mistakes before any message is leased.
func (d *destination) prepare(s *session) error {
	switch {
	case d.raw() && s.asJSON:
		return usagef("--json and --output - both need standard output")
	case d.raw() && isTerminal(s.cmd.OutOrStdout()):
		return usagef("--output - writes raw bytes, which could control the terminal; redirect it, or name a file")
	case d.directory != "":
		return os.MkdirAll(d.directory, 0o777)
	case d.file != "":
		_, err := os.Stat(filepath.Dir(d.file))
		return err
	}
	return nil
}

// save returns the file that now durably holds the data, if there is one.
func (d *destination) save(s *session, message *publish.Message, sequence uint64) (string, error) {
	path := d.file
	switch {
	case d.raw():
		_, err := s.out.Write(message.Data)
		return "", err
	case d.directory != "":
		path = filepath.Join(d.directory, fileName(message.ID, sequence))
	case path == "":
		return "", nil
	}
	return path, saveFile(path, message.Data)
}

// fileName is unique by its sequence, and keeps of the id only what is harmless in a name.
func fileName(id string, sequence uint64) string {
	const maxIDBytes = 200
	return fmt.Sprintf("%d-%s", sequence, strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, publish.Clip(id, maxIDBytes)))
}

// saveFile never replaces other data, which may be the only copy of an acked message.
// It accepts a file that is empty, or that an earlier delivery of the same data left.
func saveFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return saveInExisting(path, data)
	} else if err != nil {
		return err
	}
	if err := writeAndClose(file, data); err != nil {
		// A part left behind would count as other data next time.
		return errors.Join(err, os.Remove(path))
	}
	return syncDirectory(filepath.Dir(path))
}

func saveInExisting(path string, data []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() && info.Size() > 0 && !holds(path, info, data) {
		return fmt.Errorf("%s already holds other data; remove it, or name another file", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return writeAndClose(file, data)
}

func writeAndClose(file *os.File, data []byte) error {
	_, err := file.Write(data)
	return errors.Join(err, syncIfFile(file), file.Close())
}

func holds(path string, info fs.FileInfo, data []byte) bool {
	if info.Size() != int64(len(data)) {
		return false
	}
	held, err := os.ReadFile(path)
	return err == nil && bytes.Equal(held, data)
}

func syncDirectory(path string) error {
	if runtime.GOOS == "windows" {
		return nil // It has no such call.
	}
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
