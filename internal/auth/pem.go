package auth

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxPEMBytes = 4 << 20

// readPEM refuses a file that ends inside a block, as one does while it is being written.
func readPEM(path string) (text []byte, blocks []*pem.Block, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if text, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxPEMBytes+1)); err != nil {
		return nil, nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	switch {
	case len(text) > maxPEMBytes:
		return nil, nil, fmt.Errorf("%s is larger than %d MiB", path, maxPEMBytes>>20)
	case len(blocks) != bytes.Count(text, []byte("-----BEGIN")):
		return nil, nil, fmt.Errorf("%s has a PEM block that is damaged or cut short", path)
	case len(blocks) == 0:
		return nil, nil, fmt.Errorf("%s is not a PEM file", path)
	}
	return text, blocks, nil
}

// authorityID stays the same when an authority's certificate is renewed with the same key.
type authorityID [sha256.Size]byte

func idOf(authority *x509.Certificate) authorityID {
	return sha256.Sum256(authority.RawSubjectPublicKeyInfo)
}

// authorities is the content of a CA file.
type authorities struct {
	pool *x509.CertPool
	ids  map[authorityID]bool
}

func readAuthorities(path string) (*authorities, error) {
	_, blocks, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	read := &authorities{x509.NewCertPool(), map[authorityID]bool{}}
	for i, block := range blocks {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: PEM block %d is not a certificate: %w", path, i+1, err)
		}
		read.pool.AddCert(certificate)
		read.ids[idOf(certificate)] = true
	}
	return read, nil
}
