package result

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// Append adds a result to a JSON Lines file.
func Append(path string, measured Result) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(measured), file.Close())
}

// Read returns the results in the files. A later measurement of a row replaces an earlier one.
func Read(paths ...string) (results []Result, err error) {
	for _, path := range paths {
		if results, err = readOver(results, path); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
	}
	return results, nil
}

func readOver(results []Result, path string) ([]Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for decoder := json.NewDecoder(file); ; {
		var next Result
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return results, nil
		case err != nil:
			return nil, err
		case next.Version != Version:
			return nil, fmt.Errorf("a result has version %d, and this program reads version %d", next.Version, Version)
		case len(next.Sides) == 0:
			return nil, fmt.Errorf("the result of %q has no sides", next.Shape)
		}
		results = slices.DeleteFunc(results, func(old Result) bool { return old.Shape == next.Shape && old.Payload == next.Payload })
		results = append(results, next)
	}
}
