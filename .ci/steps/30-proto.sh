#!/usr/bin/env bash
set -euo pipefail
go tool -modfile=tools/go.mod buf lint
go tool -modfile=tools/go.mod buf format --diff --exit-code
before=$(mktemp -d)
trap 'rm -rf "$before"' EXIT
cp -r gen internal/stored "$before"
go generate ./gen
if ! diff -r "$before/gen" gen || ! diff -r "$before/stored" internal/stored; then
  echo "The generated code is out of date. Run: go generate ./gen" >&2
  exit 1
fi
