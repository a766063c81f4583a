# `make up` writes the key and the password to .env, and starts these.
# More workers: docker compose up --detach --scale worker=3
name: woodlot

x-woodlot: &woodlot
  build: .
  init: true
  environment: &database
    WOODLOT_DATABASE_URL: postgresql://woodlot:${POSTGRES_PASSWORD:?run make up}@postgres/woodlot

x-after-migration: &after-migration
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: woodlot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=woodlot]
      interval: 2s
      retries: 30

  migrate:
    <<: *woodlot
    command: [migrate]
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: [*woodlot, *after-migration]
    command: [serve, --host, 0.0.0.0, --no-worker]
    environment:
      <<: *database
      WOODLOT_API_KEY: ${WOODLOT_API_KEY:?run make up}
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: [*woodlot, *after-migration]
    command: [worker]
    environment:
      <<: *database
      WOODLOT_HEALTH_FILE: /dev/shm/heartbeat
    healthcheck:
      # Passes while the last heartbeat that the database took is under half a minute old.
      test: [CMD-SHELL, 'find "$$WOODLOT_HEALTH_FILE" -newermt "30 seconds ago" | grep -q .']
      interval: 10s
      start_period: 300s

volumes:
  data:
