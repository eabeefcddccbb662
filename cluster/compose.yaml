# A scheduler and workers in containers on one machine. From the repository's root:
#
#   cluster/make-certs.sh cluster/tls
#   export FACEINDEX_DATA=/srv/faces FACEINDEX_USER=$(id -u):$(id -g)
#   docker compose -f cluster/compose.yaml up --build --scale worker=4
#
#   DASK_CONFIG=cluster/tls/dask.yaml faceindex build /srv/faces/photos /srv/faces/index \
#       --scheduler tls://127.0.0.1:8786
name: faceindex

x-node: &node
  build:
    context: ..
    dockerfile: cluster/Dockerfile
  # The client's own user, who can read the key and will own the index.
  user: ${FACEINDEX_USER:?set it to your uid:gid}
  init: true
  restart: unless-stopped

x-certificates: &certificates
  type: bind
  source: ./tls
  target: /tls
  read_only: true
  bind:
    create_host_path: false

services:
  scheduler:
    <<: *node
    # The status pages have no TLS, so they stay inside the container.
    command: [dask, scheduler, --protocol=tls, --port=8786, "--dashboard-address=127.0.0.1:0"]
    ports: ["127.0.0.1:8786:8786"]
    volumes: [*certificates]

  worker:
    <<: *node
    command:
      [dask, worker, "tls://scheduler:8786", --nthreads=1, --memory-limit=3GB, "--dashboard-address=127.0.0.1:0"]
    depends_on: [scheduler]
    deploy:
      replicas: 2
    # Passed on where they are set, for sources and indexes on S3.
    environment: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_DEFAULT_REGION, AWS_ENDPOINT_URL]
    volumes:
      - *certificates
      # A path must mean the same to the client and to the workers.
      - ${FACEINDEX_DATA:?set it to the absolute path of a folder for sources and indexes}:${FACEINDEX_DATA}
