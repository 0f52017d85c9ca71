# A scheduler and workers with mutual TLS. docs/clusters.md has the commands.
name: cosegd

x-node: &node
  build: &build
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      EXTRAS: ${EXTRAS:-s3}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - tls:/tls:ro
    - work:/work
    - type: bind
      source: ${IMAGES:?set IMAGES to the absolute path of the folder that holds your data}
      target: /data
      read_only: true

services:
  certificates:
    <<: *node
    command: [sh, -c, "test -f /tls/key.pem || cosegd certificates --out /tls"]
    volumes: ["tls:/tls"]
    network_mode: none

  scheduler:
    <<: *node
    # The dashboard must listen on the container's interface to be published at all.
    command: >-
      dask scheduler --protocol tls --port 8786 --dashboard-address :8787
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["tls:/tls:ro"]
    restart: unless-stopped
    depends_on:
      certificates:
        condition: service_completed_successfully

  worker:
    <<: *node
    # Nothing can be spilled, so a worker that Dask paused for memory would never resume.
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit 0 --resources CPU=1
      --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    restart: unless-stopped
    depends_on: [scheduler]
    deploy:
      replicas: ${WORKERS:-2}

  # One for each GPU: copy this service for another, with that one's id.
  gpu-worker:
    <<: *node
    profiles: [gpu]
    build:
      <<: *build
      args:
        EXTRAS: s3,torch
    command: >-
      dask worker tls://scheduler:8786 --nthreads 8 --memory-limit 0 --resources GPU=1
      --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    restart: unless-stopped
    depends_on: [scheduler]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["${GPU:-0}"]
              capabilities: [gpu]

  run:
    <<: *node
    profiles: [tools]
    entrypoint: [cosegd, run, --scheduler, "tls://scheduler:8786", --tls, /tls]
    command: [/data, --store, masks.cosegd]
    depends_on: [scheduler]

  cosegd:
    <<: *node
    profiles: [tools]
    entrypoint: [cosegd]
    command: [status, masks.cosegd]

volumes:
  tls:
  work:
