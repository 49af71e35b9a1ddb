#!/usr/bin/env bash
# Lints and type-checks the console's JavaScript, and drives the console in headless Chromium.
set -euo pipefail
if [ -z "${CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core openssl >/dev/null
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export WAYBILL=$scratch/waybill
go build -o "$WAYBILL" ./cmd/waybill
cd internal/console
npm ci --no-audit --no-fund
npm run lint
npm run types
npm test
