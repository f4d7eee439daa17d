# Each target sets up what it needs; see scripts/setup.sh.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory
.PHONY: build native package site demo setup-rust setup-tests setup-peers
.PHONY: test test-binaries test-quick test-native test-wasm test-js test-full test-peers test-full-size test-arm
.PHONY: conformance gpu-counts gpu-kit agree bench bench-proxy fuzz lint check-format clippy format fixtures

TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/rust/bin:$(TOOLS)/bin:$(TOOLS)/node/bin:$(TOOLS)/lint/bin:$(CURDIR)/node_modules/.bin:$(PATH)
RELEASE := SAMEBIT_BIN=$(CURDIR)/target/release/samebit
# The timeout counts for a whole file.
NODE_TEST = node --test --test-reporter=spec --test-timeout=$(if $(SAMEBIT_FULL),7200000,1800000)
# Every command names both packages, so that all share one build of the dependencies.
CARGO_TEST := cargo test --locked --package samebit --package samebit-tests
# A make that takes the package as built. Building it again would take its files from under another lane's tests.
BUILT = $(MAKE) --assume-old=site
WASM := --target wasm32-unknown-unknown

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

setup-rust:
	scripts/setup.sh rust

setup-tests:
	scripts/setup.sh package browsers test_models $(if $(SAMEBIT_FULL),gpt2 vision_model)

setup-peers:
	scripts/setup.sh oracles nginx vision_model tool_model embedders runtimes
	bench/setup.sh llama.cpp

# A browser's tests often wait or use one core, so two lanes run at once. Neither has anything left to install.
test: setup-tests test-binaries
	scripts/stages.sh "$(MAKE) test-js" --beside "$(MAKE) test-wasm" "$(MAKE) test-native"

# The second build is the one that wasm-pack asks for.
test-binaries: setup-rust
	$(CARGO_TEST) --lib --tests --no-run
	cargo build --locked --tests $(WASM)

# No browser, GPU or download.
test-quick:
	scripts/setup.sh native
	$(CARGO_TEST) --lib --test native -- exact:: text:: each_family project:: agree:: simd_kernels files_ is_named follows_the_table

test-native: setup-tests
	$(CARGO_TEST) --lib --tests $(if $(SAMEBIT_FULL),,-- --skip slow_)
	$(CARGO_TEST) --doc

test-js: setup-tests site
	$(CARGO_TEST) --lib --tests --no-run
	$(NODE_TEST) --test-concurrency=2 tests/js/*.test.mjs
	node scripts/agree.mjs --short

test-wasm:
	scripts/setup.sh browsers model
	$(CARGO_TEST) --lib --tests --no-run
	node tests/js/run-wasm-tests.mjs

# SAMEBIT_FULL makes the tests of `make test` take more rounds, seeds and real models.
# The costly requests run again, and alone, since only the release build is held to a second.
test-full: export SAMEBIT_FULL := 1
test-full: setup-tests setup-peers test-binaries build
	scripts/stages.sh "$(BUILT) test-js" "$(BUILT) test-native" "$(BUILT) test-peers" \
	  --beside "$(BUILT) test-wasm" "$(BUILT) agree" "$(BUILT) gpu-counts"
	$(RELEASE) $(NODE_TEST) tests/js/costs.test.mjs

# The examples, the installs from git, llama.cpp and nginx as peers, the SDKs' tool loops, and real models.
test-peers: export SAMEBIT_FULL := 1
test-peers: setup-tests setup-peers build
	$(RELEASE) $(NODE_TEST) --test-concurrency=2 tests/peers/*.test.mjs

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
	$(CARGO_TEST) --test conformance

agree: build
	scripts/setup.sh browsers model oracles
	$(RELEASE) node scripts/agree.mjs

# `make bench BENCH=--help` lists what can be left out or added.
bench: build
	scripts/setup.sh browsers test_models embedders vision_model oracles
	bench/setup.sh
	$(RELEASE) node bench/run.mjs $(BENCH)

bench-proxy: native
	scripts/setup.sh package oracles
	$(RELEASE) node bench/proxy.mjs

# What a Radeon's compiler makes of the GPU's kernels. It needs Debian 12, and no GPU.
gpu-counts: native
	scripts/setup.sh vulkan
	python3 scripts/gpu_counts/main.py target/release/samebit

# One archive that tests and times a GPU on a machine with no network.
gpu-kit: native
	scripts/gpu-kit.sh

fuzz:
	scripts/setup.sh fuzz
	scripts/fuzz.sh

# Building the site has type-checked pkg/ and www/.
lint: check-format clippy site
	tsc -p scripts
	tsc -p examples/tsconfig.check.json
	mypy scripts/fixtures scripts/gpu_counts

# The formatters, and the linters that need no build.
check-format:
	scripts/setup.sh lint
	cargo fmt --all --check
	rustfmt --check --edition 2024 src/web/normalize_module.rs fuzz/*/*.rs
	biome ci --error-on-warnings
	ruff check scripts
	ruff format --check scripts
	shellcheck scripts/*.sh bench/*.sh .ci/run

# Of the tests, only tests/browser.rs runs on wasm. The fuzz targets use the crate without its default features.
clippy: setup-rust
	cargo clippy --locked --workspace --all-targets --test conformance -- -D warnings
	cargo clippy --locked --package samebit --package samebit-grammar --package samebit-images --lib --test browser $(WASM) -- -D warnings
	cp Cargo.lock fuzz/Cargo.lock
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings

format:
	scripts/setup.sh lint
	cargo fmt --all
	biome check --write
	ruff format scripts

# Makes tests/fixtures anew from Transformers, tokenizers and gguf.
fixtures:
	scripts/setup.sh test_models gpt2 embedders vision_model oracles
	$(TOOLS)/oracles/bin/python scripts/fixtures/make.py tests/fixtures $(TOOLS)/models/HuggingFaceTB/SmolLM2-135M-Instruct
	$(TOOLS)/oracles/bin/python scripts/fixtures/quant_grids.py src/quant/grids.rs
