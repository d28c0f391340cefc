# Everything on a laptop: `make dev COMPOSE=1`. The servers are unprotected, so every port is bound to loopback.
name: lastevent

x-role: &role
  image: lastevent:dev
  pull_policy: never
  environment:
    LASTEVENT_MONGODB__URI: mongodb://mongodb:27017/?replicaSet=rs0
    LASTEVENT_RABBITMQ__URI: amqp://rabbitmq:5672/%2f
    LASTEVENT_AUTH__TOKEN__0__SECRET: ${DEV_TOKEN:?set it to a secret of at least 16 characters}
  volumes: [./lastevent.toml:/etc/lastevent/lastevent.toml:ro]
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  stop_grace_period: 20s
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  mongodb:
    image: docker.io/library/mongo:8.0
    command: [--replSet, rs0, --bind_ip_all]
    ports: [127.0.0.1:27017:27017]
    volumes: [mongodb:/data/db]
    # Change streams need a replica set, so the first check starts one.
    healthcheck:
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - |
          if (!db.hello().setName) rs.initiate({_id: "rs0", members: [{_id: 0, host: "mongodb:27017"}]});
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 5s
      retries: 24

  rabbitmq:
    image: docker.io/library/rabbitmq:4.2-management
    # Its data is stored under its host name.
    hostname: rabbitmq
    ports: [127.0.0.1:5672:5672, 127.0.0.1:15672:15672]
    volumes: [rabbitmq:/var/lib/rabbitmq]
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/5672"]
      interval: 5s
      retries: 24

  setup:
    <<: *role
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [setup]
    depends_on:
      mongodb: {condition: service_healthy}
      rabbitmq: {condition: service_healthy}

  publish:
    <<: *role
    command: [publish]

  audit:
    <<: *role
    command: [audit]

  serve:
    <<: *role
    command: [serve, --listen=0.0.0.0:8081]
    ports: [127.0.0.1:8081:8081]

  customers:
    <<: *role
    entrypoint: [customers]
    command: [--listen=0.0.0.0:8080]
    ports: [127.0.0.1:8080:8080]

volumes:
  mongodb:
  rabbitmq:
