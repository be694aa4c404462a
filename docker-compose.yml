# docker compose up                    the course, on Valkey; open the link that it prints
# LAB_ENGINE=redis docker compose up   the same on Redis
name: pubsub-lab

services:
  course:
    build: .
    image: pubsub-lab
    pull_policy: never
    init: true
    hostname: localhost # Jupyter puts this name in the links that it prints
    command:
      - pubsub-lab
      - --no-browser
      - --ip=0.0.0.0 # inside the container; `ports` decides who can reach it
      - --port=${LAB_PORT:-8888}
      - --ServerApp.custom_display_url=http://127.0.0.1:${LAB_PORT:-8888}
    environment:
      LAB_ENGINE: ${LAB_ENGINE:-valkey}
    ports:
      - 127.0.0.1:${LAB_PORT:-8888}:${LAB_PORT:-8888}
    volumes:
      - workspace:/home/learner/workspace
    networks: [default, broker]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # Lesson 02's server. It has no password, so never publish its port: only this machine and the
  # containers of its internal network may reach it. Protected mode is off in the official images.
  pubsub-server:
    extends:
      file: compose/engines.yml
      service: ${LAB_ENGINE:-valkey}
    hostname: pubsub-server
    command: [--save, "", --appendonly, "no", --cluster-enabled, "no", --protected-mode, "no"]
    read_only: true
    networks: [broker]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      timeout: 5s
      retries: 15

networks:
  broker:
    internal: true

volumes:
  workspace:
