# Replicas of attnd behind nginx, on http://localhost:8080:
#   ATTND_MODEL=google-bert/bert-base-uncased docker compose -f docker/compose.yaml up --build
name: attnd

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 70s

services:
  attnd:
    <<: *confined
    build: ..
    deploy:
      replicas: ${REPLICAS:-2}
      resources:
        # attnd takes its threads and its memory budget from these.
        limits:
          cpus: ${REPLICA_CPUS:-2}
          memory: ${REPLICA_MEMORY:-4G}
    environment:
      ATTND_MODEL: ${ATTND_MODEL:-}
      ATTND_API_KEY: ${ATTND_API_KEY:-}
      ATTND_DRAIN_TIMEOUT: "60"
      HF_TOKEN: ${HF_TOKEN:-}
    volumes:
      # Shared: one replica downloads a file while the others wait for it.
      - cache:/cache

  nginx:
    <<: *confined
    image: docker.io/library/nginx:1.28-alpine
    user: nginx
    entrypoint: [nginx, -p, /tmp, -e, stderr, -c, /etc/nginx/nginx.conf]
    depends_on:
      attnd:
        condition: service_healthy
    ports:
      # Set ATTND_API_KEY before opening this to other machines.
      - 127.0.0.1:8080:8080
    tmpfs: [/tmp]
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro

volumes:
  cache:
