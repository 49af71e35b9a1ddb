package procs

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

const module = "github.com/waybill/waybill"

var (
	// WaybillBinary builds this checkout's waybill, at most once a process, and returns its path.
	WaybillBinary = sync.OnceValues(func() (string, error) { return build("waybill", module+"/cmd/waybill") })
	// NATSBinary does the same for the nats-server that go.mod names.
	NATSBinary = sync.OnceValues(func() (string, error) { return build("nats-server", "github.com/nats-io/nats-server/v2") })
)

// build keeps one binary a checkout in the user's cache. Go builds onto a private link to it, which costs
// nothing if it is up to date, and the result is renamed into place, so test packages can build side by side.
func build(name, pkg string) (string, error) {
	root, err := goCommand("", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", err
	}
	touchSources(root)
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	checkout := sha256.Sum256([]byte(root))
	shared := filepath.Join(cache, "waybill-faultkit", fmt.Sprintf("%x", checkout[:6]), name+exeSuffix)
	if err := os.MkdirAll(filepath.Dir(shared), 0o700); err != nil {
		return "", err
	}
	private := fmt.Sprintf("%s.%d", shared, os.Getpid())
	defer os.Remove(private)
	_ = os.Link(shared, private) // Without the link, Go just builds afresh.
	if _, err := goCommand(root, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", private, pkg); err != nil {
		return "", err
	}
	if sameFile(private, shared) {
		return shared, nil
	}
	return shared, os.Rename(private, shared)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// touchSources lists the module's directories, so that go test reruns a cached test when the programs change.
func touchSources(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return nil
	})
}

func goCommand(dir string, args ...string) (string, error) {
	var complaints strings.Builder
	command := exec.Command("go", args...)
	command.Dir, command.Stderr = dir, &complaints
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}
