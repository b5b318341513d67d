# Redis, workers and the HTTP API. Set REDIS_PASSWORD and GPUCF_TOKEN first; see docs/deploy.md.
name: gpucf

x-environment: &environment
  GPUCF_URL: redis://:${REDIS_PASSWORD:?make one with openssl rand -hex 32}@redis:6379/0

x-gpucf: &gpucf
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

x-worker: &worker
  <<: *gpucf
  command: [worker]
  volumes: ["kernels:/var/cache/gpucf"]
  stop_grace_period: 2m # to finish the batch in hand
  healthcheck:
    test: [CMD, python, /opt/gpucf/worker_is_ready.py]
    interval: 30s
    timeout: 10s
    start_period: 5m # a first start may compile the kernels

services:
  redis:
    image: redis:7.4
    command:
      - redis-server
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?make one with openssl rand -hex 32}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?make one with openssl rand -hex 32}
    volumes: ["redis:/data"]
    restart: unless-stopped
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      timeout: 5s
      start_period: 10m # to read a large append-only file

  worker:
    <<: *worker
    environment: *environment

  # Kept for queries, so that a recompute never holds them up.
  query-worker:
    <<: *worker
    environment:
      <<: *environment
      GPUCF_QUEUE: interactive
      GPUCF_THREADS: "1"

  api:
    <<: *gpucf
    command: [serve]
    environment:
      <<: *environment
      GPUCF_HOST: 0.0.0.0
      GPUCF_PORT: "8000"
      GPUCF_TOKEN: ${GPUCF_TOKEN:?make one with openssl rand -hex 32}
      GPUCF_READ_TOKEN: ${GPUCF_READ_TOKEN:-}
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from http.client import HTTPConnection as C; c = C('127.0.0.1:8000'); c.request('GET', '/readyz'); assert c.getresponse().status == 200
      interval: 10s
      timeout: 5s
      start_period: 30s

volumes:
  redis:
  kernels:
