#!/usr/bin/env bash
# Makes the certificates of compose.yaml and kustomization.yaml in certs/, beside this script. They last a year.
# Running it again renews them under the same authorities.
# Usage: make-certs.sh [DNS_NAME]...    (further names by which callers reach Waybill)
set -euo pipefail
cd "$(dirname "$0")"

api_names=IP:127.0.0.1,DNS:localhost,DNS:waybill,DNS:waybill.waybill,DNS:waybill.waybill.svc,DNS:waybill.waybill.svc.cluster.local
nats_names=DNS:localhost,DNS:nats-0.nats,DNS:nats-1.nats,DNS:nats-2.nats
for name in "$@"; do
  if [[ ! $name =~ ^[A-Za-z0-9*][A-Za-z0-9.-]*$ ]]; then
    printf '%q is not a DNS name\n' "$name" >&2
    exit 2
  fi
  api_names+=,DNS:$name
done

# Only the owner can enter certs/. The two directories that are mounted are readable by a container's user.
umask 077
mkdir -p certs/{authorities,operator,waybill,nats}
cd certs
chmod 700 .

# certify FILE COMMON_NAME DAYS OPTION...
certify() {
  local output
  output=$(openssl req -x509 -config <(printf '[req]\ndistinguished_name=dn\n[dn]\n') -nodes \
    -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout "$1.key" -out "$1.pem" -subj "/CN=$2" -days "$3" "${@:4}" 2>&1) ||
    { echo "$output" >&2; return 1; }
}

# issue AUTHORITY FILE COMMON_NAME USAGES [NAMES]
issue() {
  local authority=authorities/$1
  [[ -f $authority.pem ]] || certify "$authority" "Waybill $1 authority" 3650 \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
  certify "$2" "$3" 365 -CA "$authority.pem" -CAkey "$authority.key" \
    -addext basicConstraints=critical,CA:FALSE -addext "extendedKeyUsage=$4" ${5:+-addext "subjectAltName=$5"}
  cp "$authority.pem" "$(dirname "$2")/$1-ca.pem"
}

issue api operator/client operator clientAuth
issue api waybill/server waybill serverAuth "$api_names"
issue api waybill/health health clientAuth
issue nats waybill/nats-client waybill clientAuth
issue nats nats/server nats serverAuth "$nats_names"
issue route nats/route nats serverAuth,clientAuth "$nats_names"
chmod -R go+rX waybill nats
echo "The certificates are in $PWD."
