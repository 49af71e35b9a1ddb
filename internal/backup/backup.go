// Package backup copies the embedded store of a stopped instance into one archive, and back.
//
// An archive is a gzipped tar: a manifest, the store's files, and last their SHA-256 sums as sha256sum prints them.
package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill/waybill/internal/datadir"
)

// Format is the version of the archive.
const Format = 1

const (
	manifestName = "waybill-backup.json"
	sumsName     = "SHA256SUMS"
)

// contents is what a backup holds of the data directory. The index is rebuilt at every start.
var contents = []string{datadir.BrokerDir, datadir.JournalFile}

// Manifest is an archive's first entry.
type Manifest struct {
	Format     int       `json:"format"`
	DataFormat int       `json:"data_format"`
	Created    time.Time `json:"created"`
	// Version is that of the Waybill that wrote it.
	Version string `json:"version"`
}

// Summary describes an archive that was written or read.
type Summary struct {
	Manifest
	Files int
	Bytes int64
}

// Create writes the archive, which must not exist. It appears under its name only when it is whole and synced.
func Create(ctx context.Context, dataDir, archive, version string) (Summary, error) {
	dir, err := datadir.OpenEmbedded(dataDir)
	if errors.Is(err, datadir.ErrInUse) {
		return Summary{}, fmt.Errorf("%s is %w, so a copy would not be consistent; stop it first, or back up a snapshot of its volume", dataDir, datadir.ErrInUse)
	} else if err != nil {
		return Summary{}, err
	}
	defer dir.Close()
	if _, err := os.Lstat(archive); err == nil {
		return Summary{}, fmt.Errorf("%s already exists; choose another name", archive)
	}
	draft, err := os.CreateTemp(filepath.Dir(archive), filepath.Base(archive)+".partial-*")
	if err != nil {
		return Summary{}, err
	}
	defer os.Remove(draft.Name())
	w := &writer{ctx: ctx, summary: Summary{Manifest: Manifest{Format, datadir.Format, time.Now().UTC().Truncate(time.Second), version}}}
	if err := errors.Join(w.write(draft, os.DirFS(dataDir)), draft.Sync(), draft.Close()); err != nil {
		return Summary{}, err
	}
	if err := os.Rename(draft.Name(), archive); err != nil {
		return Summary{}, err
	}
	return w.summary, datadir.SyncDir(filepath.Dir(archive))
}

type writer struct {
	ctx     context.Context
	tar     *tar.Writer
	sums    bytes.Buffer
	summary Summary
}

func (w *writer) write(out io.Writer, store fs.FS) error {
	compressed, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	if err != nil {
		return err
	}
	w.tar = tar.NewWriter(compressed)
	manifest, err := json.Marshal(w.summary.Manifest)
	if err != nil {
		return err
	}
	if err := w.addFile(manifestName, int64(len(manifest)), bytes.NewReader(manifest)); err != nil {
		return err
	}
	for _, top := range contents {
		if err := fs.WalkDir(store, top, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return w.addStored(store, name, entry)
		}); err != nil {
			return err
		}
	}
	sums := bytes.NewReader(bytes.Clone(w.sums.Bytes()))
	return errors.Join(w.addFile(sumsName, sums.Size(), sums), w.tar.Close(), compressed.Close())
}

func (w *writer) addStored(store fs.FS, name string, entry fs.DirEntry) error {
	if entry.IsDir() {
		return w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700, ModTime: w.summary.Created})
	}
	info, err := fs.Stat(store, name)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s in the data directory is not a plain file", name)
	}
	file, err := store.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	w.summary.Files, w.summary.Bytes = w.summary.Files+1, w.summary.Bytes+info.Size()
	return w.addFile(name, info.Size(), file)
}

func (w *writer) addFile(name string, size int64, content io.Reader) error {
	if err := w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: w.summary.Created}); err != nil {
		return err
	}
	return copySummed(w.ctx, w.tar, content, name, &w.sums)
}

// copySummed copies one file and adds its line to sums. The broker's files are a few megabytes each.
func copySummed(ctx context.Context, to io.Writer, from io.Reader, name string, sums io.Writer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, sum), from); err != nil {
		return err
	}
	_, err := fmt.Fprintf(sums, "%x  %s\n", sum.Sum(nil), name)
	return err
}
