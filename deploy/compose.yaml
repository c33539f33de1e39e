# docker compose -f deploy/compose.yaml up --build --scale worker=4
name: agentq

x-agentq: &agentq
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

x-redis-url: &redis-url
  AGENTQ_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0

# A volume that the workers and the server share. See docs/how-to/files.md for a bucket.
x-files-url: &files-url
  AGENTQ_FILES_URL: /var/lib/agentq/files

services:
  redis:
    image: redis:7-alpine
    command: [redis-server, /etc/redis/redis.conf, --requirepass, "${REDIS_PASSWORD:?set it in deploy/.env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in deploy/.env}
    restart: unless-stopped
    volumes:
      - ../config/redis.conf:/etc/redis/redis.conf:ro
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 2m

  # It has no port and no container name, so that it takes --scale.
  worker:
    <<: *agentq
    command: [worker, -A, workers.app]
    environment:
      <<: [*redis-url, *files-url]
      # It outlasts step_timeout_seconds, so that scaling in restarts no step. A worker exits once its own have ended.
      AGENTQ_DRAIN_SECONDS: "3610"
      AGENTQ_HEARTBEAT_FILE: /tmp/heartbeat
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?set it in deploy/.env}
    volumes: ["files:/var/lib/agentq/files"]
    stop_grace_period: 3630s
    healthcheck:
      test: [CMD, sh, -c, find /tmp/heartbeat -mmin -2 | grep -q .]
      interval: 15s
      start_period: 1m

  # Both ports are open to this machine only. Put a proxy with TLS in front of them.
  api:
    <<: *agentq
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: [*redis-url, *files-url]
      AGENTQ_API_TOKEN: ${AGENTQ_API_TOKEN:?set it in deploy/.env}
      AGENTQ_FLOWER_URL: ${AGENTQ_FLOWER_URL:-http://localhost:5555}
    ports: ["127.0.0.1:8000:8000"]
    mem_limit: 512m
    # Large bodies and answers wait in /tmp, so it is on disk and not in memory.
    tmpfs: []
    volumes: ["api-tmp:/tmp", "files:/var/lib/agentq/files"]
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      start_period: 1m

  flower:
    <<: *agentq
    command: [flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      <<: *redis-url
      FLOWER_BASIC_AUTH: ${FLOWER_BASIC_AUTH:?set it in deploy/.env}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5555/healthcheck')"]
      interval: 15s
      start_period: 1m

volumes:
  redis:
  api-tmp:
  files:
