#!/bin/sh
# Runs Debezium as one JVM: a change stream with pre- and post-images, to a RabbitMQ exchange that exists.
# Usage: run.sh AMQP_URI EXCHANGE [PROPERTY=VALUE...]
# The properties add to and override the tuning below; JAVA_OPTS replaces the JVM's flags.
set -eu

cache="$(dirname "$0")/../../../.tools/debezium"
amqp_uri=$1 exchange=$2
shift 2

# shellcheck disable=SC2086
exec java ${JAVA_OPTS:--Xmx512m -XX:+UseParallelGC} -cp "$cache/classes:$cache/libs/*" DebeziumRelay \
    "$amqp_uri" "$exchange" \
    name=debezium topic.prefix=debezium \
    connector.class=io.debezium.connector.mongodb.MongoDbConnector \
    capture.scope=database filters.match.mode=literal \
    capture.mode=change_streams_update_full_with_pre_image capture.mode.full.update.type=post_image \
    snapshot.mode=no_data tombstones.on.delete=false \
    converter.schemas.enable=false key.converter.schemas.enable=false value.converter.schemas.enable=false \
    poll.interval.ms=5 max.batch.size=2048 max.queue.size=8192 record.processing.threads=1 \
    offset.flush.interval.ms=1000 \
    "$@"
