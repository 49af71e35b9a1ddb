package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill/waybill/internal/datadir"
)

const maxManifestBytes = 64 << 10

// Restore unpacks an archive into a directory that is empty, or holds only a restore that did not finish.
// The directory cannot be served until every file has been checked and synced.
func Restore(ctx context.Context, archive, dataDir string) (Summary, error) {
	r, err := open(ctx, archive)
	if err != nil {
		return Summary{}, err
	}
	defer r.file.Close()
	if err := checkEmpty(dataDir); err != nil {
		return Summary{}, err
	}
	dir, err := datadir.Open(dataDir)
	if err != nil {
		return Summary{}, err
	}
	defer dir.Close()
	if dir.State.Broker != "" && dir.State.Restore != datadir.Unpacking {
		return Summary{}, notEmpty(dataDir, "a Waybill store")
	}
	if err := dir.Save(datadir.Embedded, datadir.Unpacking); err != nil {
		return Summary{}, err
	}
	// After a failure the state stays, so that a server that starts anyway does not pass for the restored one.
	if err := r.unpackInto(dir); err != nil {
		return Summary{}, errors.Join(err, removeContents(dir))
	}
	return r.summary, dir.Save(datadir.Embedded, datadir.Unmarked)
}

// Verify reads an archive to its end, and checks it as Restore would.
func Verify(ctx context.Context, archive string) (Summary, error) {
	r, err := open(ctx, archive)
	if err != nil {
		return Summary{}, err
	}
	defer r.file.Close()
	err = r.readEntries(func(header *tar.Header) error {
		if header.Typeflag == tar.TypeDir {
			return nil
		}
		return r.copyEntry(io.Discard, header)
	})
	return r.summary, err
}

// checkEmpty leaves a directory with a state file to be judged under its lock.
func checkEmpty(path string) error {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == datadir.StateFile }) {
		return nil
	}
	for _, entry := range entries {
		if !slices.Contains([]string{datadir.LockFile, datadir.StateFile + ".new", "lost+found"}, entry.Name()) {
			return notEmpty(path, entry.Name())
		}
	}
	return err
}

func notEmpty(path, what string) error {
	return fmt.Errorf("%s holds %s, and a restore overwrites nothing; move it aside, or choose an empty directory with --data", path, what)
}

func removeContents(dir *datadir.Dir) (err error) {
	for _, name := range contents {
		err = errors.Join(err, os.RemoveAll(dir.Join(name)))
	}
	return err
}

type reader struct {
	ctx        context.Context
	file       *os.File
	compressed *gzip.Reader
	tar        *tar.Reader
	sums       bytes.Buffer
	summary    Summary
}

func open(ctx context.Context, archive string) (*reader, error) {
	file, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	r := &reader{ctx: ctx, file: file}
	switch err := r.readManifest(); {
	case r.summary.Format > Format || r.summary.DataFormat > datadir.Format:
		_ = file.Close()
		return nil, fmt.Errorf("%s has archive format %d and data format %d, and this Waybill reads up to %d and %d; use a newer Waybill",
			archive, r.summary.Format, r.summary.DataFormat, Format, datadir.Format)
	case err != nil:
		_ = file.Close()
		return nil, fmt.Errorf("%s is damaged, or is not a Waybill backup: %w", archive, err)
	}
	return r, nil
}

func (r *reader) readManifest() (err error) {
	if r.compressed, err = gzip.NewReader(r.file); err != nil {
		return err
	}
	r.tar = tar.NewReader(r.compressed)
	header, err := r.tar.Next()
	if err != nil {
		return err
	} else if header.Name != manifestName || header.Size > maxManifestBytes {
		return errors.New("it does not start with " + manifestName)
	}
	var manifest bytes.Buffer
	if err := copySummed(r.ctx, &manifest, r.tar, manifestName, &r.sums); err != nil {
		return err
	}
	return json.Unmarshal(manifest.Bytes(), &r.summary.Manifest)
}

func (r *reader) damaged(cause any) error {
	return fmt.Errorf("%s is damaged, and cannot be restored: %v", r.file.Name(), cause)
}

// readEntries passes each of the store's files and directories to take, and then checks the sums.
func (r *reader) readEntries(take func(*tar.Header) error) error {
	for {
		header, err := r.tar.Next()
		if err != nil {
			return r.damaged(fmt.Errorf("it ends before its checksums: %w", err))
		}
		if header.Name == sumsName {
			return r.checkSums()
		}
		top, _, _ := strings.Cut(header.Name, "/")
		plain := header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeDir
		if !plain || !slices.Contains(contents, top) || !fs.ValidPath(strings.TrimSuffix(header.Name, "/")) || strings.Contains(header.Name, `\`) {
			return r.damaged(fmt.Sprintf("%q is no part of a store", header.Name))
		}
		if err := take(header); err != nil {
			return err
		}
	}
}

func (r *reader) checkSums() error {
	listed, err := io.ReadAll(io.LimitReader(r.tar, int64(r.sums.Len())+1))
	if err == nil && !bytes.Equal(listed, r.sums.Bytes()) {
		err = errors.New("its files do not match their checksums")
	}
	if err == nil {
		// The checksum that covers the names of directories comes at the very end.
		_, err = io.Copy(io.Discard, r.compressed)
	}
	if err != nil {
		return r.damaged(err)
	}
	return nil
}

func (r *reader) copyEntry(to io.Writer, header *tar.Header) error {
	r.summary.Files, r.summary.Bytes = r.summary.Files+1, r.summary.Bytes+header.Size
	err := copySummed(r.ctx, to, r.tar, header.Name, &r.sums)
	if _, fromDisk := errors.AsType[*fs.PathError](err); err != nil && !fromDisk && r.ctx.Err() == nil {
		return r.damaged(err)
	}
	return err
}

func (r *reader) unpackInto(dir *datadir.Dir) error {
	if err := removeContents(dir); err != nil {
		return err
	}
	directories := []string{dir.Path}
	err := r.readEntries(func(header *tar.Header) error {
		path := dir.Join(filepath.FromSlash(header.Name))
		if header.Typeflag == tar.TypeDir {
			directories = append(directories, path)
			return os.Mkdir(path, 0o700)
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(r.copyEntry(file, header), file.Sync(), file.Close())
	})
	for i := 0; err == nil && i < len(directories); i++ {
		err = datadir.SyncDir(directories[i])
	}
	return err
}
