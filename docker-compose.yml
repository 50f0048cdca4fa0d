# PostgreSQL, a migration, the API and a training worker. There is no default password or key:
#
#   printf 'POSTGRES_PASSWORD=%s\nWHYTREE_ADMIN_KEY=%s\n' \
#     "$(openssl rand -hex 24)" "$(openssl rand -hex 24)" > .env
#   docker compose up --build --detach

name: whytree

x-database: &database
  WHYTREE_DATABASE_URL: postgresql://whytree@database/whytree
  # Apart from the URL, so that it may hold any character.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}

x-whytree: &whytree
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *database
  volumes:
    # The signing key and the last checkpoint. Keep it from the database's administrators.
    - data:/data

x-after-migration: &after-migration
  migrate:
    condition: service_completed_successfully

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: whytree
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it first sets itself up, it answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, whytree]
      interval: 2s
      retries: 30

  migrate:
    <<: *whytree
    command: [migrate]
    healthcheck:
      disable: true
    depends_on:
      database:
        condition: service_healthy

  api:
    <<: *whytree
    command: [serve, --host, 0.0.0.0, --no-worker, --workers, "${API_PROCESSES:-1}"]
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      <<: *database
      WHYTREE_ADMIN_KEY: ${WHYTREE_ADMIN_KEY:?set WHYTREE_ADMIN_KEY in .env}
    ports:
      - ${API_ADDRESS:-127.0.0.1:8000}:8000
    depends_on: *after-migration

  worker:
    <<: *whytree
    command: [worker]
    restart: unless-stopped
    healthcheck:
      disable: true
    depends_on: *after-migration

volumes:
  data:
  database:
