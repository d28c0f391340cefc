#!/bin/sh
# Makes sure that the servers of the local stack exist: on PATH, or else in .tools/servers.
# With MONGODB_VERSION set, also installs that MongoDB, which the stack uses while the variable is set.
set -eu

root="$(cd "$(dirname "$0")/.." && pwd)"
servers="$root/.tools/servers"

for program in mongod mongos mongodump mongorestore rabbitmq-server rabbitmqctl epmd; do
    if ! PATH="$servers/bin:$PATH" command -v "$program" >/dev/null; then
        "$root/deploy/conda.sh" "$servers" mongodb=8.0.23 rabbitmq-server=4.2.5 mongo-tools
        break
    fi
done

if [ -n "${MONGODB_VERSION:-}" ]; then
    "$root/deploy/conda.sh" "$root/.tools/mongodb-$MONGODB_VERSION" "mongodb=$MONGODB_VERSION"
fi
