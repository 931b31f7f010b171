# One machine: TITHE_TOKEN=... docker compose -f docker/compose.yaml up --build
name: tithe
services:
  tithe:
    image: tithe:0.6.0-${FLAVOUR:-cpu}
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: {FLAVOUR: "${FLAVOUR:-cpu}"}
    # With FLAVOUR=cuda, add: gpus: all
    init: true
    restart: unless-stopped
    shm_size: 2gb
    environment:
      TITHE_TOKEN: ${TITHE_TOKEN:?set it to a long random string}
    ports: ["127.0.0.1:8484:8484"]
    volumes:
      - home:/home/tithe/.tithe
      - ${TITHE_DATA:-./data}:/data:ro
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8484/healthz"]
      start_period: 60s
volumes:
  home:
