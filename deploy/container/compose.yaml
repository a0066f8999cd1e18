# Beside this file go .env, with the three secrets below, and config/, with drainbot.toml and the SSH files.
name: drainbot

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  drainbot:
    <<: *confined
    image: drainbot:local
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    init: true
    environment:
      SLACK_BOT_TOKEN: ${SLACK_BOT_TOKEN:?put it in .env}
      SLACK_APP_TOKEN: ${SLACK_APP_TOKEN:?put it in .env}
      REDIS_URL: redis://:${REDIS_PASSWORD:?put it in .env}@redis:6379/0
    volumes: ["./config:/etc/drainbot:ro", "state:/var/lib/drainbot"]
    tmpfs: [/tmp]
    ports: ["127.0.0.1:3000:3000"]
    networks: [default, ledger]
    depends_on: [redis]
    stop_grace_period: 75s

  redis:
    <<: *confined
    image: redis:8
    user: redis
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction,
              --requirepass, "${REDIS_PASSWORD:?put it in .env}"]
    volumes: ["ledger:/data"]
    networks: [ledger]

networks:
  ledger:
    internal: true  # whoever can write to Redis can forge an approval

volumes:
  ledger:
  state:  # the last entry seen, by which a Redis that lost entries is noticed
