#!/usr/bin/env bash
# Runs the commands of the README's quick start, in a copy of the checkout.
set -euo pipefail
copy=$(mktemp -d)
git ls-files -z | xargs -0 cp --parents -t "$copy"
cd "$copy"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$copy"' EXIT
awk '/^## Quick start/ {section = 1} section && inside && /^```/ {exit} inside {print} section && /^```sh/ {inside = 1}' README.md > quick-start.sh
grep -q 'waybill publish' quick-start.sh
# shellcheck source=/dev/null
source quick-start.sh
