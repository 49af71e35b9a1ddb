#!/usr/bin/env bash
# Vets and lints every Go module, with the files behind build tags.
set -euo pipefail
root=$PWD
linter=$(go tool -modfile=tools/go.mod -n golangci-lint)
tags=$(git grep -hE '^//go:build [a-z]+$' -- '*_test.go' | cut -d' ' -f2 | grep -vxE 'race|unix|linux|windows' | sort -u | paste -sd, || true)
for module in $(git ls-files '*go.mod' | xargs -n1 dirname | grep -vx tools); do
  (cd "$module" && go vet -tags "$tags" ./... && "$linter" run --config "$root/.golangci.yml" --build-tags "$tags" ./...)
done
