#!/usr/bin/env bash
# Checks SMTP against Mailpit and Web Push encryption against http_ece, and fuzzes Retry-After.
set -euo pipefail
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT

if ! command -v mailpit >/dev/null; then
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$tools/mailpit" --channel conda-forge mailpit=1.30.1
  else
    GOBIN="$tools/mailpit/bin" go install github.com/axllent/mailpit@v1.33.1
  fi
  PATH="$PATH:$tools/mailpit/bin"
fi
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$tools" http_ece@1.2.1

NODE_PATH="$tools/node_modules" go test -count=1 -tags interop -run 'TestMailpit|TestHTTPECE' ./internal/push/adapters
go test -run '^$' -fuzz FuzzParseRetryAfter -fuzztime 100000x ./internal/push/attempt
