# UNTESTED: no container engine was at hand, so this has never been run.
#
# Three replicas, PostgreSQL and nginx. Beside this file, put backstay.yaml and its policies in
# config/, and cert.pem and key.pem in tls/. Then:
#
#     export POSTGRES_PASSWORD=$(openssl rand -hex 16)   # Keep it: the database does.
#     docker compose up --detach
#     docker compose exec replica1 backstay grants add SERVER --user alice

name: backstay

x-replica: &replica
  build: {context: .., dockerfile: deploy/Dockerfile}
  command: [serve, --host, 0.0.0.0, --trusted-proxy, 10.0.0.10, --json-logs]
  environment:
    BACKSTAY_STORE: postgresql://backstay:${POSTGRES_PASSWORD:?}@10.0.0.20/backstay
  # The folder, not its files, so that an edit made by renaming is seen.
  volumes: ["./config:/etc/backstay:ro"]
  init: true
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}

services:
  # The addresses are those in nginx.conf.
  replica1: {<<: *replica, networks: {default: {ipv4_address: 10.0.0.11}}}
  replica2: {<<: *replica, networks: {default: {ipv4_address: 10.0.0.12}}}
  replica3: {<<: *replica, networks: {default: {ipv4_address: 10.0.0.13}}}

  nginx:
    image: nginx:stable
    ports: ["443:443"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./tls:/etc/backstay/tls:ro
    networks: {default: {ipv4_address: 10.0.0.10}}
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: backstay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: {default: {ipv4_address: 10.0.0.20}}
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=backstay]
      interval: 2s
      retries: 30

networks:
  default:
    ipam: {config: [{subnet: 10.0.0.0/24}]}

volumes:
  database:
