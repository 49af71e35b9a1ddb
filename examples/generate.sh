#!/usr/bin/env bash
# Generates gRPC stubs from proto/ with local plugins, which it installs inside each example.
# Usage: examples/generate.sh [python] [typescript] [java]    (default: all)
set -euo pipefail
cd "$(dirname "$0")"

generate_python() {
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements-dev.txt
  rm -rf waybill
  PATH=$PWD/.venv/bin:$PATH python -m grpc_tools.protoc --proto_path=../../proto \
    --python_out=. --grpc_python_out=. --mypy_out=quiet:. --mypy_grpc_out=quiet:. ../../proto/waybill/v1/*.proto
}

generate_typescript() {
  npm ci --no-audit --no-fund --loglevel=error
  npm run --silent generate
}

generate_java() {
  rm -rf target
  mvn --batch-mode --quiet generate-sources
}

(($#)) || set -- python typescript java
for language in "$@"; do
  if ! declare -F "generate_$language" >/dev/null; then
    echo "unknown language '$language': choose python, typescript or java" >&2
    exit 2
  fi
  (cd "$language"; "generate_$language")
  echo "Generated the stubs in examples/$language."
done
