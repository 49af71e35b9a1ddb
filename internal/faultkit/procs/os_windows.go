package procs

import (
	"errors"
	"os"
)

const exeSuffix = ".exe"

func freeze(*os.Process) error { return errors.ErrUnsupported }

func thaw(*os.Process) error { return errors.ErrUnsupported }
