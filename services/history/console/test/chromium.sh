#!/bin/sh
# Prints the path of the browser that the console's tests drive. As root on Debian, installs it if need be.
set -eu

for browser in "${CHROMIUM:-chromium}" chromium-browser google-chrome; do
    if command -v "$browser"; then exit 0; fi
done

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-liberation >&2
    command -v chromium
    exit 0
fi

echo "The console's tests need Chromium or Chrome: install one, or set CHROMIUM to its path." >&2
exit 1
