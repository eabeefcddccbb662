#!/usr/bin/env bash
# Make a throwaway certificate authority and one certificate, good for a year, for scheduler, workers
# and client alike. Whoever holds DIR/key.pem can run code on the cluster.
#
#   cluster/make-certs.sh DIR     then     export DASK_CONFIG=DIR/dask.yaml
set -euo pipefail

fail() { echo "make-certs.sh: $1" >&2; exit 1; }
quietly() { local said; said=$("$@" 2>&1) || fail "$said"; }

[[ $# == 1 && $1 != -* ]] || fail "usage: make-certs.sh DIR"
mkdir -p "$1"
cd "$1"
banner="# Written by make-certs.sh."
if [[ -e dask.yaml || -e ca.pem || -e cert.pem || -e key.pem ]] && ! grep -qsxF "$banner" dask.yaml; then
    fail "$1 holds other settings or certificates: choose an empty folder"
fi

quoted=${PWD//\'/"''"}
cat > dask.yaml << END
$banner
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$quoted/ca.pem'
      scheduler: {cert: '$quoted/cert.pem', key: '$quoted/key.pem'}
      worker: {cert: '$quoted/cert.pem', key: '$quoted/key.pem'}
      client: {cert: '$quoted/cert.pem', key: '$quoted/key.pem'}
END

# The authority's key is destroyed, so it can never sign another certificate.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 077
quietly openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj "/CN=faceindex authority" \
    -keyout "$scratch/ca.key" -out ca.pem
quietly openssl req -newkey rsa:2048 -nodes -subj "/CN=faceindex" -keyout key.pem -out "$scratch/request"
quietly openssl x509 -req -in "$scratch/request" -CA ca.pem -CAkey "$scratch/ca.key" -set_serial 1 \
    -days 365 -out cert.pem
