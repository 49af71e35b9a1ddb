package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/waybill/waybill/internal/datadir"
)

var store = fstest.MapFS{
	datadir.StateFile:   {Data: []byte(`{"format":1,"broker":"embedded"}`)},
	datadir.JournalFile: {Data: []byte("the journal")},
	"broker/msgs/1.blk": {Data: []byte("two lamps")},
	"broker/obs":        {Mode: os.ModeDir},
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("want an error with %q, got %v", phrase, err)
	}
}

func backedUp(t *testing.T) (dataDir, archive string) {
	t.Parallel()
	dataDir, archive = t.TempDir(), filepath.Join(t.TempDir(), "backup.tar.gz")
	check(t, os.CopyFS(dataDir, store))
	_, err := Create(t.Context(), dataDir, archive, "test")
	check(t, err)
	return dataDir, archive
}

func admit(t *testing.T, path string) error {
	dir, err := datadir.Open(path)
	check(t, err)
	defer dir.Close()
	return dir.Admit(datadir.Embedded)
}

// edited returns an archive with some bytes replaced, in a gzip stream that is itself sound.
func edited(t *testing.T, archive, old, replacement string) string {
	packed, err := os.ReadFile(archive)
	check(t, err)
	var out bytes.Buffer
	packing := gzip.NewWriter(&out)
	_, _ = packing.Write(bytes.Replace(unpacked(t, packed), []byte(old), []byte(replacement), 1))
	check(t, packing.Close())
	check(t, os.WriteFile(archive+".edited", out.Bytes(), 0o600))
	return archive + ".edited"
}

func TestNothingIsOverwritten(t *testing.T) {
	dataDir, archive := backedUp(t)
	_, err := Create(t.Context(), dataDir, archive, "test")
	wantError(t, err, "already exists")
	_, err = Restore(t.Context(), archive, dataDir)
	wantError(t, err, "holds a Waybill store")
	check(t, admit(t, dataDir))
	_, err = Restore(t.Context(), archive, filepath.Dir(archive))
	wantError(t, err, "holds backup.tar.gz")
	_, err = Create(t.Context(), t.TempDir(), archive+"2", "test")
	wantError(t, err, "holds no Waybill store")
}

func TestEveryTruncationAndFlippedBitIsFound(t *testing.T) {
	_, archive := backedUp(t)
	_, err := Verify(t.Context(), archive)
	check(t, err)
	whole, err := os.ReadFile(archive)
	check(t, err)
	for i := range whole {
		check(t, os.WriteFile(archive, whole[:i], 0o600))
		_, err := Verify(t.Context(), archive)
		wantError(t, err, "damaged")
		// A few bits of a gzip stream carry no data.
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		check(t, os.WriteFile(archive, flipped, 0o600))
		if _, err := Verify(t.Context(), archive); err == nil && !bytes.Equal(unpacked(t, flipped), unpacked(t, whole)) {
			t.Fatalf("a flipped bit in byte %d was not found", i)
		}
	}
}

func unpacked(t *testing.T, packed []byte) []byte {
	unpacking, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	plain, err := io.ReadAll(unpacking)
	check(t, err)
	return plain
}

func TestAFailedRestoreCannotBeServedAndCanBeRepeated(t *testing.T) {
	_, archive := backedUp(t)
	target := t.TempDir()
	check(t, os.Mkdir(filepath.Join(target, "lost+found"), 0o700))
	_, err := Restore(t.Context(), edited(t, archive, "two lamps", "ten lamps"), target)
	wantError(t, err, "do not match their checksums")
	wantError(t, admit(t, target), "did not finish")

	// A crash leaves some of the files as well.
	check(t, os.CopyFS(target, fstest.MapFS{"broker/msgs/1.blk": {Data: []byte("two")}, "broker/msgs/2.blk": {}}))
	wantError(t, admit(t, target), "did not finish")
	_, err = Restore(t.Context(), archive, target)
	check(t, err)
	check(t, admit(t, target))
	block, _ := os.ReadFile(filepath.Join(target, "broker/msgs/1.blk"))
	if blocks, _ := os.ReadDir(filepath.Join(target, "broker/msgs")); string(block) != "two lamps" || len(blocks) != 1 {
		t.Errorf("restored %q in %v", block, blocks)
	}
	_, err = os.Stat(filepath.Join(target, "broker/obs"))
	check(t, err)
}

func TestANewerArchiveIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	_, archive := backedUp(t)
	target := filepath.Join(t.TempDir(), "data")
	for _, field := range []string{`"format":`, `"data_format":`} {
		_, err := Restore(t.Context(), edited(t, archive, field+"1", field+"2"), target)
		wantError(t, err, "use a newer Waybill")
	}
	if _, err := os.Stat(target); err == nil {
		t.Error("the directory was created")
	}
}

func TestAnEntryOutsideTheStoreIsRefused(t *testing.T) {
	_, archive := backedUp(t)
	for _, name := range []string{"broker/../stray", "notes.txt"} {
		var out bytes.Buffer
		packing := gzip.NewWriter(&out)
		w := &writer{ctx: t.Context(), tar: tar.NewWriter(packing)}
		check(t, errors.Join(w.addFile(manifestName, 2, strings.NewReader("{}")), w.addFile(name, 0, strings.NewReader("")), w.tar.Close(), packing.Close()))
		check(t, os.WriteFile(archive, out.Bytes(), 0o600))
		_, err := Restore(t.Context(), archive, t.TempDir())
		wantError(t, err, "is no part of a store")
	}
}

func TestAnInterruptedBackupLeavesNoArchive(t *testing.T) {
	dataDir, _ := backedUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	into := t.TempDir()
	_, err := Create(ctx, dataDir, filepath.Join(into, "backup"), "test")
	wantError(t, err, "canceled")
	if left, _ := os.ReadDir(into); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
