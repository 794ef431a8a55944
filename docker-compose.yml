# A whole fleet on one machine, with keys on: docker compose up --scale node=8 --scale worker=2
# For a pair of coordinators, set COMPOSE_PROFILES=standby: the other services read that too.
# docs/guides/deploy.md lists the FLEET_ variables. Paths in options are relative to /var/lib/eigenwatch.
name: eigenwatch

x-daemon: &daemon
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates

x-replica: &replica
  <<: *daemon
  depends_on:
    coordinator:
      condition: service_healthy
  healthcheck:
    test: [CMD, healthcheck.py]
    interval: 30s
    timeout: 10s
    start_period: 30s

x-joining: &joining
  EIGENWATCH_COORDINATOR: tcp://${FLEET_HOST:-coordinator}:7400${COMPOSE_PROFILES:+,tcp://${FLEET_HOST:-standby}:7410}
  EIGENWATCH_KEY: private/host.key
  EIGENWATCH_ALLOW: allowed

services:
  coordinator: &coordinator
    <<: *daemon
    command: [coordinator]
    environment: &coordinating
      EIGENWATCH_CONFIG: private/coordinator.toml
      EIGENWATCH_ALLOW: allowed
      EIGENWATCH_BIND: tcp://${FLEET_HOST:-0.0.0.0}:7400
      EIGENWATCH_PEER: ${COMPOSE_PROFILES:+tcp://${FLEET_HOST:-standby}:7410}
      EIGENWATCH_HTTP: ${FLEET_HOST:-0.0.0.0}:7480
      EIGENWATCH_COLUMNS: ${FLEET_COLUMNS:-cpu,memory}
      EIGENWATCH_WINDOW: ${FLEET_WINDOW:-120}
      EIGENWATCH_STRATEGY: ${FLEET_STRATEGY:-lean}
      EIGENWATCH_TOLERANCE: ${FLEET_TOLERANCE:-0.25}
    ports: ["127.0.0.1:7480:7480"]
    volumes:
      - coordinator:/var/lib/eigenwatch/private
      - allowed:/var/lib/eigenwatch/allowed
    healthcheck: &serving
      test: [CMD, healthcheck.py, "http://${FLEET_HOST:-127.0.0.1}:7480/healthz"]
      interval: 10s
      timeout: 15s
      start_period: 30s

  standby:
    <<: *coordinator
    profiles: [standby]
    depends_on:
      coordinator:
        condition: service_healthy # it has made the key that they share
    environment:
      <<: *coordinating
      EIGENWATCH_BIND: tcp://${FLEET_HOST:-0.0.0.0}:7410
      EIGENWATCH_PEER: tcp://${FLEET_HOST:-coordinator}:7400
      EIGENWATCH_HTTP: ${FLEET_HOST:-0.0.0.0}:7481
      EIGENWATCH_STATE: private/standby
    ports: ["127.0.0.1:7481:7481"]
    healthcheck:
      <<: *serving
      test: [CMD, healthcheck.py, "http://${FLEET_HOST:-127.0.0.1}:7481/healthz"]

  node:
    <<: *replica
    command: [node]
    environment:
      <<: *joining
      EIGENWATCH_SOURCE: ${FLEET_SOURCE:-host}
      EIGENWATCH_INTERVAL: ${FLEET_INTERVAL:-1}
      EIGENWATCH_STATE: private/state
    deploy:
      replicas: 3
    volumes:
      - /var/lib/eigenwatch/private # has no name, so each replica gets its own
      - allowed:/var/lib/eigenwatch/allowed
      - ${FLEET_DATA:-data}:/var/lib/eigenwatch/data:ro

  worker:
    <<: *replica
    command: [worker, --raster-folder, data]
    environment: *joining
    deploy:
      replicas: 2
    volumes:
      - /var/lib/eigenwatch/private
      - allowed:/var/lib/eigenwatch/allowed
      - ${FLEET_DATA:-data}:/var/lib/eigenwatch/data

volumes:
  coordinator: # its key, its token and its store: no replica mounts this
  allowed: # public keys and names only
  data:
