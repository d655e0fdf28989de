# deploy/make-secrets && docker compose up --build --detach
# Settings go in .env. See docs/deployment.md.
name: poolwarden

x-portal: &portal
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Each container has its own, for clones and the like. Nothing in it needs to last.
  volumes: [/tmp]
  env_file:
    - path: .env
      required: false
  environment:
    POOLWARDEN_URL: ${POOLWARDEN_URL:-http://127.0.0.1:8000}
    DATABASE_URL_FILE: /run/secrets/DATABASE_URL
    REDIS_URL_FILE: /run/secrets/REDIS_URL
    POOLWARDEN_SECRET_KEY_FILE: /run/secrets/POOLWARDEN_SECRET_KEY
    POOLWARDEN_ENCRYPTION_KEYS_FILE: /run/secrets/POOLWARDEN_ENCRYPTION_KEYS
    POOLWARDEN_SIGNING_KEY_FILE: /run/secrets/POOLWARDEN_SIGNING_KEY
    POOLWARDEN_METRICS_TOKEN_FILE: /run/secrets/POOLWARDEN_METRICS_TOKEN
  secrets:
    - DATABASE_URL
    - REDIS_URL
    - POOLWARDEN_SECRET_KEY
    - POOLWARDEN_ENCRYPTION_KEYS
    - POOLWARDEN_SIGNING_KEY
    - POOLWARDEN_METRICS_TOKEN
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-checked: &checked
  interval: 10s
  timeout: 8s
  start_period: 60s
  retries: 3

services:
  migrate:
    <<: *portal
    command: [poolwarden, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *portal
    command: [poolwarden, web, --host, 0.0.0.0, --port, "8000"]
    ports: ["${POOLWARDEN_PUBLISH:-127.0.0.1:8000}:8000"]
    stop_grace_period: 30s
    healthcheck:
      <<: *checked
      test: [CMD, poolwarden, probe, web, --port, "8000"]

  worker:
    <<: *portal
    command: [poolwarden, worker]
    stop_grace_period: 2m
    # When the machine is busy, pages come first. The other services have 1024.
    cpu_shares: 128
    healthcheck:
      <<: *checked
      test: [CMD, poolwarden, probe, worker]

  beat:
    <<: *portal
    command: [poolwarden, beat]
    healthcheck:
      <<: *checked
      test: [CMD, poolwarden, probe, beat]

  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: poolwarden
      POSTGRES_DB: poolwarden
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    secrets: [postgres-password]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *checked
      # Over TCP: while the image sets up a new database, only its socket answers.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, poolwarden]

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, /run/secrets/redis.conf, --maxmemory-policy, noeviction]
    secrets: [redis.conf, REDIS_URL]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *checked
      test:
        - CMD-SHELL
        - redis-cli --no-auth-warning -u "$$(cat /run/secrets/REDIS_URL)" ping | grep -q PONG

volumes:
  postgres:
  redis:

secrets:
  DATABASE_URL: {file: secrets/DATABASE_URL}
  REDIS_URL: {file: secrets/REDIS_URL}
  POOLWARDEN_SECRET_KEY: {file: secrets/POOLWARDEN_SECRET_KEY}
  POOLWARDEN_ENCRYPTION_KEYS: {file: secrets/POOLWARDEN_ENCRYPTION_KEYS}
  POOLWARDEN_SIGNING_KEY: {file: secrets/POOLWARDEN_SIGNING_KEY}
  POOLWARDEN_METRICS_TOKEN: {file: secrets/POOLWARDEN_METRICS_TOKEN}
  postgres-password: {file: secrets/postgres-password}
  redis.conf: {file: secrets/redis.conf}
