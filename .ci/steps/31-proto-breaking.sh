#!/usr/bin/env bash
# Compares the API with each of its revisions since .ci/proto-baseline last changed. So a field is protected from the
# commit that adds it, with no tag, remote or stored image to keep up to date.
set -euo pipefail
if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
  echo "This check needs the history. Run: git fetch --unshallow" >&2
  exit 1
fi
buf=$(go tool -modfile=tools/go.mod -n buf)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$buf" build proto --output "$scratch/now.binpb"

first=$(git rev-list -1 HEAD -- .ci/proto-baseline)
for revision in "$first" $(git rev-list "$first..HEAD" -- proto/waybill); do
  mkdir "$scratch/$revision"
  git archive "$revision:proto" | tar -x -C "$scratch/$revision"
  if ! "$buf" breaking "$scratch/now.binpb" --against "$scratch/$revision"; then
    echo "That breaks clients built from commit $revision. See .ci/proto-baseline." >&2
    exit 1
  fi
  echo "The API is compatible with commit $revision."
done
