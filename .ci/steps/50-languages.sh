#!/usr/bin/env bash
# Generates, lints and builds the examples, then runs them and grpcurl against the real binary.
set -euo pipefail
source .ci/need.sh
need grpcurl
examples/generate.sh
(
  cd examples/python
  .venv/bin/ruff check
  .venv/bin/ruff format --check
  .venv/bin/mypy
)
npm --prefix examples/typescript run build
npm --prefix examples/typescript run lint
mvn --batch-mode --quiet --file examples/java verify
go test -tags external -count=1 ./examples
