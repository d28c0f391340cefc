#!/bin/sh
# Installs the last commit as users would, outside the checkout. `make test-install` runs it.
set -eu

root="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
# One folder for all builds, so that they share their dependencies.
export CARGO_TARGET_DIR="$root/target/install" CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

step() { printf '\n== %s\n' "$1"; }

# The demo runs the binaries that lie beside it, against real servers.
demonstrate() {
    cp "$root/target/debug/stack" "$root/target/debug/customers" "$1/bin"
    "$1/bin/lastevent" --version
    "$1/bin/stack" demo
}

cd "$scratch"
git clone --quiet "$root" source

step "Installing from Git"
cargo install --debug --locked --root from-git --git "file://$scratch/source" lastevent-cli
demonstrate from-git

step "Packaging"
published="lastevent lastevent-core lastevent-auditor lastevent-cli lastevent-history lastevent-publisher"
(cd source && cargo package --locked --no-verify --target-dir "$scratch/packaged" $(printf -- '--package=%s ' $published))
mkdir -p user/.cargo user/crates
cd user
# The packages name each other by version, and stand in here for their releases.
echo '[patch.crates-io]' >.cargo/config.toml
for name in $published; do
    mkdir "crates/$name"
    tar -xzf "$scratch/packaged/package/$name"-[0-9]*.crate -C "crates/$name" --strip-components 1
    for file in README.md LICENSE-APACHE LICENSE-MIT; do
        cmp "crates/$name/$file" "$scratch/source/$file"
    done
    [ "$name" = lastevent-cli ] || echo "$name.path = \"crates/$name\"" >>.cargo/config.toml
done

step "Installing from the packages"
(cd crates/lastevent-cli && cargo update --workspace)
cargo install --debug --locked --root from-packages --path crates/lastevent-cli
demonstrate from-packages

step "Building the tutorial as a new crate"
cp -R "$scratch/source/examples/tutorial" tutorial
cd tutorial
cp "$scratch/source/Cargo.lock" .
cargo remove lastevent
cargo add lastevent --path ../crates/lastevent
cargo test

step "All installations work"
