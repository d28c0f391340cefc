.PHONY: servers python build release test lint lint-python bench

PYTHON := .tools/python/bin
PYTHON_FILES = $(shell git ls-files '*.py')

servers:
	@deploy/servers.sh

python: $(PYTHON)/installed

$(PYTHON)/installed: requirements.txt
	python3 -m venv .tools/python
	$(PYTHON)/pip install --quiet --requirement requirements.txt
	touch $@

build:
	cargo build --workspace --all-targets --locked

release:
	cargo build --workspace --release --locked

# The tests mostly wait for servers, so more of them run at once than there are cores.
test: servers python node_modules/.package-lock.json build test-chaos
	cargo test --workspace --locked -- --test-threads=4

.PHONY: chaos test-chaos test-matrix
chaos: servers release
	target/release/chaos $(ARGS)

# One fault of each kind.
test-chaos: servers build
	target/debug/chaos --faults 14 --commands 1500

MONGODB_VERSIONS := 7.0.34 8.0.23 8.3.7

test-matrix: build
	set -e; for version in $(MONGODB_VERSIONS); do \
		export MONGODB_VERSION=$$version; \
		deploy/servers.sh; \
		cargo test --workspace --locked --test integration -- --test-threads=4 $(TESTS); \
	done
	cargo test --workspace --locked --test integration -- --ignored server_upgrade

lint-python: python
	$(PYTHON)/ruff format --check $(PYTHON_FILES)
	$(PYTHON)/ruff check $(PYTHON_FILES)
	$(PYTHON)/mypy --strict --cache-dir .tools/mypy $(PYTHON_FILES)

lint: lint-python
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

NPM := PATH="$(CURDIR)/.tools/node/bin:$$PATH" npm
.PHONY: lint-console test-console

node_modules/.package-lock.json: package-lock.json
	@deploy/conda.sh .tools/node nodejs=22
	$(NPM) ci --ignore-scripts --no-audit --no-fund

lint: lint-console
lint-console: node_modules/.package-lock.json
	$(NPM) run --silent lint

test: test-console
test-console: servers build node_modules/.package-lock.json
	$(NPM) test --silent

ANALYTICS := --manifest-path examples/analytics/Cargo.toml
.PHONY: test-analytics

# Parquet changes the features of crates that the driver is built on, so this compiles the driver anew.
test-analytics: servers python build
	cp Cargo.lock examples/analytics/
	cargo fmt $(ANALYTICS) --check
	cargo test $(ANALYTICS) --target-dir target

.PHONY: demo dev
ifdef COMPOSE
dev:
	@deploy/compose/up.sh
endif
demo $(if $(COMPOSE),,dev): servers build
	@target/debug/stack $@

.PHONY: nginx
test bench: nginx
nginx:
	@deploy/conda.sh .tools/nginx nginx=1.31.1

.PHONY: test-tools test-install
test: test-tools
test-tools:
	@deploy/test-tools.sh

# Builds everything anew several times, so it is no part of `make test`.
test-install: servers build
	tests/install.sh

bench: servers release
	target/release/bench $(ROWS)
