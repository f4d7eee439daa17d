#!/usr/bin/env bash
# Builds the npm package into pkg/dist, and the demo into www/dist.
set -euo pipefail
cd "$(dirname "$0")/.."

built=target/wasm32-unknown-unknown/web
generated=pkg/src/wasm
features=(--enable-simd --enable-bulk-memory --enable-nontrapping-float-to-int --enable-sign-ext --enable-reference-types)

cargo build --locked --lib --profile web --target wasm32-unknown-unknown
# wasm-opt takes a while, so it runs only for a new module.
if [[ ! $generated/samebit_bg.wasm -nt $built/samebit.wasm ]]; then
  wasm-bindgen --target web --out-dir $built/bound $built/samebit.wasm
  wasm-opt -O2 --strip-debug "${features[@]}" $built/bound/samebit_bg.wasm -o $built/bound/samebit_bg.wasm
  mkdir -p $generated
  cp $built/bound/samebit{.js,.d.ts,_bg.wasm} $generated
fi

rustc --edition 2024 --crate-type cdylib --target wasm32-unknown-unknown -D warnings -C opt-level=z -C panic=abort \
  -C strip=symbols -C link-arg=-zstack-size=1024 src/web/normalize_module.rs -o $built/normalize.wasm
echo "export const bytes: number[] = [$(od -An -v -tu1 $built/normalize.wasm | xargs | tr ' ' ,)];" >$generated/normalize.ts

rm -rf pkg/dist www/dist
tsc -p pkg
cp $generated/samebit{.js,_bg.wasm} pkg/dist/wasm
tsc -p www
cp www/src/{index.html,style.css} www/dist
cp -R pkg/dist www/dist/samebit
