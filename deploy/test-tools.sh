#!/bin/sh
# Installs what the tests of the chart, the Compose file and the alerts need.
set -eu

root="$(cd "$(dirname "$0")/.." && pwd)"
"$root/deploy/conda.sh" "$root/.tools/kubernetes" \
    kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4.2 etcd docker-compose openssl

# conda-forge's Prometheus comes without promtool.
if ! command -v promtool >/dev/null; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "promtool is missing: install Prometheus, as with 'apt-get install prometheus' or 'brew install prometheus'." >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends prometheus >&2
fi
