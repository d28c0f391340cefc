#!/bin/sh
# Runs compose.yaml until Ctrl-C, with a token that is made once and kept beside it.
set -eu
cd "$(dirname "$0")"

[ -f .env ] || (umask 077 && echo "DEV_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >.env)
cat <<GUIDE
Console    http://127.0.0.1:8081
Service    http://127.0.0.1:8080
Token      $(sed -n 's/^DEV_TOKEN=//p' .env)
MongoDB    mongodb://127.0.0.1:27017/?directConnection=true (database shop)
RabbitMQ   amqp://127.0.0.1:5672/%2f, and http://127.0.0.1:15672 as guest, password guest

GUIDE
exec docker compose up --no-attach mongodb --no-attach rabbitmq
