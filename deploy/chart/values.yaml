# docs/kubernetes.md explains these. A {name, key} pair refers to a key of a Secret that you create.

image:
  # Required: where you pushed the image built from deploy/Dockerfile.
  repository: ""
  tag: "" # default: the chart's appVersion
  digest: "" # sha256:…, used instead of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

mongodb:
  database: "" # required
  # ca: {name: mongodb-ca, key: ca.crt}

rabbitmq:
  exchange: events
  # ca: {name: rabbitmq-ca, key: ca.crt}

# Required: the [[collection]] sections of lastevent.toml.
collections: []
#  - name: customers
#    entity: customer
#    secret: [/passwordHash]
#    publish_fields: [name, address]

# Who may call the servers. They need a token, or JWTs and a role.
auth:
  tokens: []
  #  - name: compliance
  #    secret: {name: lastevent-tokens, key: compliance}
  #    rights: {audit: ["*"]}
  jwt: {}
  #  issuer: https://login.example.com/
  #  audience: lastevent
  #  jwks_url: https://login.example.com/jwks.json
  roles: []
  #  - name: auditor
  #    rights: {audit: ["*"]}

# Signed heads of each trail, posted by the audit worker. `serve` gets the public key alone.
proof: {}
#  signing_key: {name: lastevent-proof, key: signing-key}
#  public_key: {name: lastevent-proof, key: public-key}
#  heads:
#    url: https://witness.example.com/heads
#    token: {name: lastevent-proof, key: token}

# Each role logs in as a user of its own. Each also takes extraArgs, env, serviceAccountName,
# podAnnotations, podLabels, priorityClassName, nodeSelector, tolerations and affinity.

# Runs before each install and upgrade, with the rights that the other roles lack.
setup:
  enabled: true
  deadlineSeconds: 1800
  mongodb:
    uri: {name: lastevent-setup, key: mongodb-uri}
  rabbitmq:
    uri: {name: lastevent-setup, key: rabbitmq-uri}
  resources:
    requests: {cpu: 100m, memory: 32Mi}
    limits: {memory: 128Mi}

# Change stream to RabbitMQ.
publish:
  enabled: true
  replicas: 2
  adminPort: 9090
  mongodb:
    uri: {name: lastevent-publish, key: mongodb-uri}
  rabbitmq:
    uri: {name: lastevent-publish, key: rabbitmq-uri}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

# Change stream to the audit trail.
audit:
  enabled: true
  replicas: 2
  adminPort: 9090
  mongodb:
    uri: {name: lastevent-audit, key: mongodb-uri}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

# The history API, the feed and the console.
serve:
  enabled: true
  replicas: 2
  port: 8080
  adminPort: 9090
  mongodb:
    uri: {name: lastevent-serve, key: mongodb-uri}
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}

# The reference service's commands.
commands:
  enabled: false
  replicas: 2
  port: 8080
  adminPort: 9090
  mongodb:
    uri: {name: lastevent-commands, key: mongodb-uri}
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}

# The reference service's queries.
queries:
  enabled: false
  replicas: 2
  port: 8080
  adminPort: 9090
  mongodb:
    uri: {name: lastevent-queries, key: mongodb-uri}
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}

bindAddress: 0.0.0.0 # "[::]" in an IPv6 cluster
logLevel: info

# Set runAsUser, runAsGroup and fsGroup to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

networkPolicy:
  enabled: true
  # Who may call the servers. By default, the pods of this namespace.
  clients:
    - podSelector: {}
  # Who may read the metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Egress rules, each given only to the roles that need it. Add `to` to pin the destination.
  dns:
    ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  mongodb:
    ports: [{port: 27016, endPort: 27017}]
  rabbitmq:
    ports: [{port: 5671, endPort: 5672}]
  jwks:
    ports: [{port: 443}]
  heads:
    ports: [{port: 443}]
  extraEgress: []

# The first two need the Prometheus Operator; `labels` are those that it selects by.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
