#!/usr/bin/env bash
# Gets Waybill in each of the ways that a user can, and uses it outside the checkout.
set -euo pipefail
root=$PWD module=$(go list -m) version=v0.0.0-check commit=$(git rev-parse HEAD)
scratch=$(mktemp -d) server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$scratch"' EXIT

# says TEXT COMMAND...: the command must succeed and print the text.
says() {
  local output
  if ! output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    printf 'Expected "%s" from %s, and got:\n%s\n' "$1" "${*:2}" "$output" >&2
    exit 1
  fi
}

start_server() {
  : >serve.log
  "$1" serve --listen 127.0.0.1:0 --http off 2>>serve.log &
  server=$!
  for _ in {1..600}; do
    WAYBILL_SERVER=$(sed -n 's/.*msg=serving grpc=\([^ ]*\) .*/\1/p' serve.log)
    export WAYBILL_SERVER
    [[ -n $WAYBILL_SERVER ]] && "$1" status >/dev/null && return
    sleep 0.1
  done
  cat serve.log >&2
  exit 1
}

stop_server() {
  kill "$server"
  wait "$server"
  server=
}

# does_its_job BINARY VERSION
does_its_job() {
  cd "$(mktemp -d -p "$scratch")"
  says "$2" "$1" version
  start_server "$1"
  says "$2" "$1" status
  says orders "$1" topic create orders
  says billing "$1" subscription create billing --topic orders
  says CONFIRMED "$1" publish orders --id order-1 --data lamp
  stop_server
  start_server "$1"
  says '"duplicate":true' "$1" publish orders --id order-1 --data lamp --json
  says lamp "$1" receive billing --ack
  says '"id":"from-sdk"' publish_with_sdk "$1"
  stop_server
}

publish_with_sdk() { "$scratch/shop/shop" && "$1" receive billing --ack --json; }

echo "-- Another module imports the SDK, and go install works, from a git URL"
git init --quiet --bare --initial-branch main "$scratch/origin.git"
git -C "$scratch/origin.git" fetch --quiet --update-shallow "$root" HEAD:refs/heads/main
from_origin() {
  GOPRIVATE=${module%/*} GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
    GIT_CONFIG_KEY_0=url.file://$scratch/origin.git.insteadOf GIT_CONFIG_VALUE_0=https://$module "$@"
}
mkdir "$scratch/shop"
cd "$scratch/shop"
cp "$root/.ci/testdata/shop/main.go" .
go mod init example.com/shop 2>/dev/null
from_origin go get "$module/client@$commit" 2>&1 | tail -n 5
from_origin go build -mod=mod -o shop .
GOBIN=$scratch/bin from_origin go install "$module/cmd/waybill@$commit"
does_its_job "$scratch/bin/waybill" "$(go list -C "$scratch/shop" -m -f '{{.Version}}' "$module")"

echo "-- The release archives"
arch=$(go env GOARCH)
go run -C "$root/tools" ./release -version $version -out "$scratch" -platforms "linux/$arch,darwin/arm64,windows/amd64"
cd "$scratch/$version"
sha256sum --check --strict SHA256SUMS
for archive in *.tar.gz; do tar -xzf "$archive"; done
python3 -m zipfile --extract ./*.zip .
says GOOS=darwin go version -m "waybill_${version}_darwin_arm64/waybill"
says GOOS=windows go version -m "waybill_${version}_windows_amd64/waybill.exe"
unpacked=$PWD/waybill_${version}_linux_$arch
says CGO_ENABLED=0 go version -m "$unpacked/waybill"
says 'Apache License' cat "$unpacked/LICENSE" "$unpacked/licenses/google.golang.org/grpc/LICENSE"
does_its_job "$unpacked/waybill" $version

# The lint step passes over the tools module and test data.
cd "$root"
linter=$(go tool -modfile=tools/go.mod -n golangci-lint)
(cd tools && go vet ./release && "$linter" run --config "$root/.golangci.yml" ./release)
go vet ./.ci/testdata/shop
"$linter" run ./.ci/testdata/shop
