# A lab's service. It needs two secrets in .env: see docs/operations.md.
name: latentfit

x-latentfit: &latentfit
  build:
    context: .
    dockerfile: infra/Dockerfile
  restart: unless-stopped
  init: true
  env_file:
    - path: .env
      required: false
  environment:
    LATENTFIT_DATABASE_URL: postgresql://latentfit:${POSTGRES_PASSWORD:?Set it in .env}@postgres/latentfit
    LATENTFIT_BROKER_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis/0
    # Until the first user is added, every request is refused.
    LATENTFIT_REQUIRE_TOKENS: "true"
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  api:
    <<: *latentfit
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/ready")
      interval: 10s
      start_period: 30s

  worker:
    <<: *latentfit
    command: [latentfit, worker]
    stop_grace_period: 2m
    healthcheck:
      test: [CMD-SHELL, 'latentfit workers | grep -Eq "^$$(hostname).*(idle|busy)"']
      interval: 2m
      timeout: 30s
      start_period: 1m

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    # It holds only task ids, which the dispatcher sends again if they are lost.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?Set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    command: [postgres, -c, max_connections=500]
    environment:
      POSTGRES_USER: latentfit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, latentfit]
      interval: 5s

volumes:
  database:
