# Each target sets up what it needs; see scripts/setup.sh.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: build native package site demo test test-quick test-native test-wasm test-js test-full test-full-size test-arm conformance agree bench bench-proxy fuzz lint format fixtures

TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/rust/bin:$(TOOLS)/bin:$(TOOLS)/node/bin:$(TOOLS)/lint/bin:$(CURDIR)/node_modules/.bin:$(PATH)
RELEASE := SAMEBIT_BIN=$(CURDIR)/target/release/samebit
NODE_TEST := node --test --test-concurrency=1 --test-reporter=spec --test-timeout=1800000

build: native site

native:
	scripts/setup.sh native
	cargo build --locked --release

package:
	scripts/setup.sh package
	scripts/build-package.sh

# The demo as static files, in www/dist.
site: package
	scripts/build-demo.sh

demo: site
	scripts/setup.sh model
	node scripts/demo.mjs

test: test-native test-js test-wasm

# No browser, GPU or download.
test-quick:
	scripts/setup.sh native
	cargo test --locked --lib --test native -- exact:: text:: each_family project:: agree:: simd_kernels files_ is_named follows_the_table

test-native:
	scripts/setup.sh browsers test_models
	cargo test --locked

test-js: site
	scripts/setup.sh browsers test_models
	cargo test --locked --no-run
	$(NODE_TEST) tests/js/*.test.mjs
	node scripts/agree.mjs --short

test-wasm:
	scripts/setup.sh browsers model
	cargo test --locked --no-run
	node tests/js/run-wasm-tests.mjs

# Adds the examples, the installs from git, llama.cpp and nginx as peers, and every route on the real model.
test-full: test agree
	scripts/setup.sh nginx
	$(RELEASE) $(NODE_TEST) --test-timeout=7200000 tests/peers/*.test.mjs

# Needs 6 GB of disk, and takes a while on a software adapter.
test-full-size: build
	scripts/setup.sh browsers test_models oracles
	$(RELEASE) $(NODE_TEST) tests/peers/full-size.mjs

# The NEON kernels, under qemu-user.
test-arm:
	scripts/setup.sh native
	scripts/test-arm.sh

conformance:
	scripts/setup.sh test_models
	cargo test --locked --test conformance

agree: build
	scripts/setup.sh browsers model oracles
	$(RELEASE) node scripts/agree.mjs

# `make bench BENCH=--help` lists what can be left out or added.
bench: build
	scripts/setup.sh browsers test_models oracles
	bench/setup.sh
	$(RELEASE) node bench/run.mjs $(BENCH)

bench-proxy: native
	scripts/setup.sh package oracles
	$(RELEASE) node bench/proxy.mjs

fuzz:
	scripts/setup.sh fuzz
	scripts/fuzz.sh

# Building the site has type-checked pkg/ and www/.
lint: site
	scripts/setup.sh lint
	cargo fmt --all --check
	rustfmt --check --edition 2024 src/web/normalize_module.rs fuzz/*/*.rs
	cargo clippy --locked --workspace --all-targets --test conformance -- -D warnings
	cargo clippy --locked --workspace --all-targets --target wasm32-unknown-unknown -- -D warnings
	tsc -p scripts
	tsc -p examples/tsconfig.check.json
	biome ci --error-on-warnings
	ruff check scripts
	ruff format --check scripts
	mypy scripts/fixtures
	shellcheck scripts/*.sh bench/*.sh .ci/run

format:
	scripts/setup.sh lint
	cargo fmt --all
	biome check --write
	ruff format scripts

# Makes tests/fixtures anew from Transformers, tokenizers and gguf.
fixtures:
	scripts/setup.sh test_models oracles
	$(TOOLS)/oracles/bin/python scripts/fixtures/make.py tests/fixtures $(TOOLS)/models/HuggingFaceTB/SmolLM2-135M-Instruct
