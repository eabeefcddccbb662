#!/usr/bin/env bash
# Run a scheduler and workers as separate processes, on loopback and with TLS, until interrupted.
# Certificates, logs and each worker's working directory go in DIR.
#
#   cluster/start-local.sh DIR [WORKERS]
set -euo pipefail

fail() { echo "start-local.sh: $1" >&2; exit 1; }

count=${2:-2}
[[ $# == [12] && $1 != -* && $count =~ ^[1-9][0-9]*$ ]] || fail "usage: start-local.sh DIR [WORKERS]"
dask=$(command -v dask) || fail "dask is not on PATH: activate the environment that has faceindex"
[[ $dask == /* ]] || dask=$PWD/$dask
[[ ! -e $1/scheduler.json ]] || fail "$1/scheduler.json exists: stop that cluster, or delete the file"

here=$(cd "$(dirname "$0")" && pwd)
"$here/make-certs.sh" "$1"
cd "$1"
dir=$PWD
export DASK_ROOT_CONFIG=$here/dask.yaml DASK_CONFIG=$dir/dask.yaml

pids=()
stop() {
    trap '' INT TERM HUP
    # Workers first, so that they do not wait for a scheduler that has gone.
    kill "${pids[@]:1}" 2> /dev/null && wait "${pids[@]:1}" || true
    kill "${pids[@]}" 2> /dev/null || true
    wait
    rm -f "$dir/scheduler.json"
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

start() {
    local name=$1
    shift
    mkdir -p "$name"
    : > "$name/log"
    # Dask's status pages listen on every interface unless given an address of their own.
    (cd "$name" && exec "$dask" "$@" --protocol tls --host 127.0.0.1 --dashboard-address 127.0.0.1:0 \
        --scheduler-file "$dir/scheduler.json") >> "$name/log" 2>&1 &
    pids+=($!)
}

start scheduler scheduler --port 0
for ((n = 1; n <= count; n++)); do
    start "worker-$n" worker --name "worker-$n" --nthreads 1 --local-directory "$dir/worker-$n"
done

until (($(grep -c "Register worker" scheduler/log) >= count)); do
    for pid in "${pids[@]}"; do
        kill -0 "$pid" 2> /dev/null || fail "a process ended early: see $dir/*/log"
    done
    ((SECONDS < 120)) || fail "the workers did not connect in two minutes: see $dir/*/log"
    sleep 0.1
done

printf 'DASK_CONFIG=%q faceindex build SOURCE INDEX --scheduler %q\n' "$dir/dask.yaml" "$dir/scheduler.json"
wait "${pids[0]}"
