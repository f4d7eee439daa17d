#!/usr/bin/env bash
# Checks the NEON kernels against the reference, and a stored answer's bits, under qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
if ! hash aarch64-linux-gnu-gcc qemu-aarch64 || [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
  echo "test-arm: install Rust's $target target, and Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user" >&2
  exit 1
fi

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu"
export CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc
# Dependencies do none of the work here, and build much sooner this way.
cargo test --locked --target $target --config 'profile.dev.package."*".opt-level=0' \
  --package samebit-tests --test native -- simd_kernels_equal this_cpu_has its_bits_still_hold
