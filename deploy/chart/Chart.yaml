apiVersion: v2
name: lastevent
description: Events and an audit trail from MongoDB collections
type: application
version: 0.1.0
appVersion: 0.1.0
# The image has no shell, so the servers need the built-in preStop sleep.
kubeVersion: ">=1.30.0-0"
keywords: [mongodb, rabbitmq, audit, cdc]
