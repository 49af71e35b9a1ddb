#!/usr/bin/env bash
# Checks deploy/ as far as is possible without a container engine.
set -euo pipefail
source .ci/need.sh
need docker-compose
need kubectl kubernetes-client
need shellcheck
command -v systemd-analyze >/dev/null || { apt-get update -qq && apt-get install -qq --no-install-recommends systemd; }
if ! command -v promtool >/dev/null && [[ ! -x $ci_cache/prometheus/usr/bin/promtool ]]; then
  # Installing the package would start a server, so it is only unpacked.
  mkdir -p "$ci_cache/prometheus"
  (cd "$ci_cache/prometheus" && apt-get update -qq && apt-get download -qq prometheus && dpkg-deb --extract ./*.deb . && rm ./*.deb)
fi
PATH=$PATH:$ci_cache/prometheus/usr/bin
validator=$ci_cache/kubernetes-validate
[[ -x $validator/bin/pip ]] || python3 -m venv "$validator"
"$validator/bin/pip" install --quiet --disable-pip-version-check kubernetes-validate==1.37.0

shellcheck --external-sources deploy/*.sh examples/*.sh .ci/run .ci/need.sh .ci/steps/*.sh
promtool check rules deploy/alerts.yml
npx --yes dockerfile-utils@0.16.3 lint deploy/Dockerfile
go test -tags external -count=1 ./deploy

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git ls-files -z deploy | xargs -0 cp --parents --target-directory "$scratch"
cd "$scratch"
deploy/make-certs.sh
docker-compose --file deploy/compose.yaml config --quiet
kubectl kustomize deploy >manifests.yaml
"$validator/bin/kubernetes-validate" --strict manifests.yaml

# The program that the unit starts has to exist. Unknown settings are only warnings, so any output fails.
sed 's|/usr/local/bin/waybill|/bin/true|' deploy/systemd/waybill.service >waybill.service
systemd-analyze verify ./waybill.service 2>&1 | (! grep .)
systemd-analyze security --offline=true --threshold=20 ./waybill.service | tail -n 1
