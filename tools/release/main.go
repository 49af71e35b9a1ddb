// Release builds the archives of one version, with their checksums:
//
//	go run -C tools ./release -version v1.2.3
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const allPlatforms = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"

var (
	versionForm  = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)
	platformForm = regexp.MustCompile(`^(linux|darwin|windows)/[a-z0-9]+$`)
)

func main() {
	version := flag.String("version", "", "the version, such as v1.2.3 (required)")
	platforms := flag.String("platforms", allPlatforms, "OS/ARCH pairs, separated by commas")
	out := flag.String("out", "dist", "the directory under which VERSION/ is made, absolute or relative to the repository")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*version, strings.Split(*platforms, ","), *out); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(version string, platforms []string, out string) error {
	if !versionForm.MatchString(version) {
		return fmt.Errorf("-version %q: write it as v1.2.3 or v1.2.3-rc.1", version)
	}
	for _, platform := range platforms {
		if !platformForm.MatchString(platform) {
			return fmt.Errorf("-platforms %q: write OS/ARCH, where OS is linux, darwin or windows", platform)
		}
	}
	source, err := openCheckout()
	if err != nil {
		return err
	}
	if !filepath.IsAbs(out) {
		out = filepath.Join(source.root, out)
	}
	final := filepath.Join(out, version)
	if _, err := os.Stat(final); err == nil {
		return fmt.Errorf("%s exists; remove it to build this version again", final)
	}
	// The directory gets its name only when it is complete.
	partial := final + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := writeRelease(source, version, platforms, partial); err != nil {
		return err
	}
	if err := os.Rename(partial, final); err != nil {
		return err
	}
	fmt.Println(final)
	return nil
}

func writeRelease(source checkout, version string, platforms []string, dir string) error {
	var sums []byte
	for _, platform := range platforms {
		fmt.Fprintln(os.Stderr, "building", platform)
		system, arch, _ := strings.Cut(platform, "/")
		files, err := source.contents(version, system, arch)
		if err != nil {
			return err
		}
		pack, extension := packTar, ".tar.gz"
		if system == "windows" {
			pack, extension = packZip, ".zip"
		}
		name := fmt.Sprintf("waybill_%s_%s_%s", version, system, arch)
		archive, err := pack(name, files, source.committed)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name+extension), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name+extension)
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}
