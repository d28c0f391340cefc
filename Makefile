.PHONY: demo dev build release test lint bench chaos
.PHONY: test-chaos test-console test-matrix test-analytics test-install lint-python lint-console
.PHONY: servers python nginx test-tools

PYTHON := .tools/python/bin
PYTHON_FILES = $(shell git ls-files '*.py')
NPM := PATH="$(CURDIR)/.tools/node/bin:$$PATH" npm
NODE_MODULES := node_modules/.package-lock.json
ANALYTICS := --manifest-path examples/analytics/Cargo.toml
MONGODB_VERSIONS := 7.0.34 8.0.23 8.3.7

# Run

demo $(if $(COMPOSE),,dev): servers build
	@target/debug/stack $@

ifdef COMPOSE
dev:
	@deploy/compose/up.sh
endif

build:
	cargo build --workspace --all-targets --locked

release:
	cargo build --workspace --release --locked

# Check

# The tests mostly wait for servers, so more of them run at once than there are cores.
test: servers python nginx test-tools $(NODE_MODULES) build test-chaos test-console
	cargo test --workspace --locked -- --test-threads=4

# One fault of each kind.
test-chaos: servers build
	target/debug/chaos --seed 1 --faults 14 --commands 1500

test-console: servers build $(NODE_MODULES)
	$(NPM) test --silent

lint: lint-python lint-console
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	set -e; for feature in "" amqp http host; do \
		cargo clippy --package lastevent --no-default-features --features "$$feature" --locked -- -D warnings; \
	done

lint-python: python
	$(PYTHON)/ruff format --check $(PYTHON_FILES)
	$(PYTHON)/ruff check $(PYTHON_FILES)
	$(PYTHON)/mypy --strict --cache-dir .tools/mypy $(PYTHON_FILES)

lint-console: $(NODE_MODULES)
	$(NPM) run --silent lint

# Longer checks, outside `make test`

bench: servers nginx release
	target/release/bench $(ROWS)

chaos: servers release
	target/release/chaos $(ARGS)

test-matrix: python nginx test-tools $(NODE_MODULES) build
	set -e; for version in $(MONGODB_VERSIONS); do \
		export MONGODB_VERSION=$$version; \
		deploy/servers.sh; \
		cargo test --workspace --locked --test integration -- --test-threads=4 $(TESTS); \
	done
	cargo test --workspace --locked --test integration -- --ignored server_upgrade

# Parquet changes the features of crates that the driver is built on, so this compiles the driver anew.
test-analytics: servers python build
	cp Cargo.lock examples/analytics/
	cargo fmt $(ANALYTICS) --check
	cargo test $(ANALYTICS) --target-dir target

test-install: servers build
	tests/install.sh

# Tools, installed into .tools and node_modules

servers:
	@deploy/servers.sh

nginx:
	@deploy/conda.sh .tools/nginx nginx=1.31.1

test-tools:
	@deploy/test-tools.sh

python: $(PYTHON)/installed

$(PYTHON)/installed: requirements.txt
	python3 -m venv .tools/python
	$(PYTHON)/pip install --quiet --requirement requirements.txt
	touch $@

$(NODE_MODULES): package-lock.json
	@deploy/conda.sh .tools/node nodejs=26
	$(NPM) ci --ignore-scripts --no-audit --no-fund
