#!/usr/bin/env bash
# Run the whole job across four network namespaces of this machine, with TLS and SeaweedFS, while one worker
# joins and one is killed. Then compare the index with one that was built without a cluster.
# It needs root, iproute2 and `weed`, and has no route to the machine's own network.
#
#   cluster/across-namespaces.sh PHOTOS DIR [BUILD OPTION...]
set -euo pipefail

[[ $# -ge 2 && -d $1 && ! -e $2 ]] || { echo "usage: across-namespaces.sh PHOTOS NEW-DIR [OPTION...]" >&2; exit 1; }
here=$(cd "$(dirname "$0")" && pwd) photos=$(cd "$1" && pwd) net=faceindex-$$ hub=10.213.0.1
"$here/make-certs.sh" "$2"
cd "$2"
shift 2
export DASK_ROOT_CONFIG=$here/dask.yaml DASK_CONFIG=$PWD/dask.yaml FACEINDEX_PROGRESS_SECONDS=0.5
export AWS_ENDPOINT_URL=http://$hub:8333 AWS_EC2_METADATA_DISABLED=true AWS_DEFAULT_REGION=us-east-1
export AWS_ACCESS_KEY_ID=trial AWS_SECRET_ACCESS_KEY=$RANDOM$RANDOM$RANDOM no_proxy='*'

hosts=(hub client first late)
within() { ip netns exec "$net-$1" "${@:2}"; }
kill_all() { ip netns pids "$net-$1" | xargs --no-run-if-empty kill -KILL; }
trap 'for host in "${hosts[@]}"; do kill_all "$host" || true; ip netns delete "$net-$host"; done' EXIT
wait_for() { until "$@" > /dev/null 2>&1; do ((SECONDS < 180)) || exit 1; sleep 0.2; done; }

for host in "${hosts[@]}"; do
    ip netns add "$net-$host"
    within "$host" ip link set lo up
done
within hub ip link add switch up type bridge
within hub ip address add $hub/24 dev switch
for number in 1 2 3; do
    host=${hosts[number]}
    within hub ip link add "to-$host" master switch up type veth peer name wire netns "$net-$host"
    within "$host" ip address add "10.213.0.$((number + 1))/24" dev wire
    within "$host" ip link set wire up
done

worker() {
    within "$1" dask worker tls://$hub:8786 --name "$1" --host "$2" --protocol tls --nthreads 1 \
        --memory-limit 3GB --no-dashboard --local-directory "$PWD/$1" > "$1.log" 2>&1 &
}
mkdir store
within hub weed server -dir=store -ip=$hub -ip.bind=$hub -master.telemetry=false -s3 > store.log 2>&1 &
within hub dask scheduler --protocol tls --host $hub --dashboard-address 127.0.0.1:0 > scheduler.log 2>&1 &
worker first 10.213.0.3
wait_for within client python -c "import s3fs; s = s3fs.S3FileSystem(); s.mkdirs('faces', True); s.pipe('faces/up', b'1')"
within client python -c "import s3fs, sys; s3fs.S3FileSystem().put(sys.argv[1], 'faces/photos', True, batch_size=16)" "$photos"

job() { within client faceindex "$@" --scheduler tls://$hub:8786 --json; }
job build s3://faces/photos s3://faces/index "$@" > build.json 2> build.log &
build=$!
wait_for grep -q "Reading: [1-9]" build.log
worker late 10.213.0.4
wait_for grep -q "Register worker.*10.213.0.4" scheduler.log
sleep 1
[[ ! -s build.json ]] || { echo "the build ended before a worker could be killed: give more photos" >&2; exit 1; }
kill_all first
wait $build

subject=$(basename "$(find "$photos" -mindepth 1 -maxdepth 1 -type d | sort | sed -n 1p)")
job remove s3://faces/index --subject "$subject" --keep-model > /dev/null
job add s3://faces/photos s3://faces/index --readmit > /dev/null
job verify s3://faces/index
job evaluate s3://faces/index > cluster.json

within client faceindex build s3://faces/photos alone "$@" > /dev/null
within client faceindex remove alone --subject "$subject" --keep-model > /dev/null
within client faceindex add s3://faces/photos alone --readmit > /dev/null
within client faceindex evaluate alone --json > alone.json
within client python - << 'END'
import json

import fsspec

ours, alone = (dict(fsspec.get_mapper(url)) for url in ("s3://faces/index", "alone"))
assert ours == alone, sorted(name for name in ours.keys() | alone.keys() if ours.get(name) != alone.get(name))
ours, alone = (json.load(open(f"{name}.json")) | {"index": "", "rejects": ""} for name in ("cluster", "alone"))
assert ours == alone
print(f"The same files and the same evaluation: {ours['images']:,} faces, rank 1 {ours['rank1']:.1%}")
END
