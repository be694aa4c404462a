# LAB_ENGINE picks one of these for docker-compose.yml.
services:
  valkey:
    image: valkey/valkey:9.1-alpine
  redis:
    image: redis:8.8-alpine
