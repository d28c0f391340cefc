.PHONY: servers build release test lint bench

servers:
	@deploy/servers.sh

build:
	cargo build --workspace --all-targets --locked

release:
	cargo build --workspace --release --locked

# The tests mostly wait for servers, so more of them run at once than there are cores.
test: servers build
	cargo test --workspace --locked -- --test-threads=4

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

bench: servers release
	target/release/bench $(ROWS)
