#!/usr/bin/env bash
# Builds and tests the benchmark's module. Nothing is timed.
set -euo pipefail
go build -C bench -o /dev/null .
go test -C bench ./...
