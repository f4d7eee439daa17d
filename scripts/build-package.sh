#!/usr/bin/env bash
# Builds the npm package into pkg/dist.
#
# Wasm cannot detect features while it runs, so there are four builds; pkg/src/builds.ts chooses one.
set -euo pipefail
cd "$(dirname "$0")/.."

target=wasm32-unknown-unknown
generated=pkg/src/wasm
options=(--locked --lib --crate-type cdylib --profile web --target "$target")
# LLVM's loop strength reduction loses what lets an offset go into a load, which then costs an instruction more.
codegen=(-Cllvm-args=-disable-lsr)
# Most of the crate runs once, and would be a tenth larger with the usual inlining. The kernels ask for theirs.
codegen+=(-Cllvm-args=-inline-threshold=60 -Cllvm-args=-inlinehint-threshold=275)
# A panic names its file, and not its line. The lines would add 7 KB to what a page fetches.
codegen+=(-Zlocation-detail=file)
# That flag and a standard library for threads are not stable yet.
export RUSTC_BOOTSTRAP=1
features=(--enable-simd --enable-bulk-memory --enable-nontrapping-float-to-int --enable-sign-ext --enable-reference-types)

# A build counts as old as this, so that an edit made while it runs is not missed.
mkdir -p target
touch target/package-started

is_fresh() {
  [[ -e $generated/$1/samebit_bg.wasm ]] &&
    [[ -z $(find src shaders Cargo.toml Cargo.lock .cargo "$0" scripts/order-functions.mjs -newer "$generated/$1/samebit_bg.wasm" -print -quit) ]]
}

# bind BUILD TARGET_FOLDER WASM_OPT_FLAG...
bind() {
  local bound=$2/$target/web/bound/$1 out=$generated/$1
  wasm-bindgen --target no-modules --omit-default-module-path --out-dir "$bound" "$2/$target/web/samebit.wasm"
  local wasm=$bound/samebit_bg.wasm optimize=(wasm-opt "${features[@]}" "${@:3}" --strip-debug) functions
  # A browser inlines by itself, where a function is hot.
  # The lowest kilobyte is the far end of the stack, so no address wraps into it and more offsets can go into loads.
  functions=$("${optimize[@]}" -O2 --low-memory-unused --skip-pass=inlining-optimizing --print-function-map "$wasm" -o "$wasm" | wc -l)
  node scripts/order-functions.mjs "$wasm" "$functions"
  "${optimize[@]}" --reorder-functions-by-name "$wasm" -o "$wasm"
  mkdir -p "$out"
  # As a function, the glue can serve an instance for each engine of a thread. It needs no `document` to find itself.
  {
    echo 'export default function glue(document) {'
    # Its JSDoc comments only repeat the types.
    grep -v -E '^ *(/\*\*|\* |\*/|\*$)' "$bound/samebit.js"
    echo 'return wasm_bindgen; }'
  } >"$out/samebit.js"
  {
    cat "$bound/samebit.d.ts"
    echo 'export type { wasm_bindgen }; export default function glue(): typeof wasm_bindgen;'
  } >"$out/samebit.d.ts"
  cp "$wasm" "$out"
  touch -r target/package-started "$out/samebit_bg.wasm"
}

# These two share their dependencies' builds, since only this crate has kernels.
build_without_threads() {
  if ! is_fresh simd128; then
    cargo rustc "${options[@]}" -- "${codegen[@]}"
    bind simd128 target
  fi
  if ! is_fresh relaxed; then
    cargo rustc "${options[@]}" -- "${codegen[@]}" -C target-feature=+relaxed-simd
    bind relaxed target --enable-relaxed-simd
  fi
}

# build_with_threads BUILD CRATE_FEATURE WASM_OPT_FLAG...: shared memory needs a standard library that is built for it.
build_with_threads() {
  is_fresh "$1" && return
  local link=(--shared-memory --import-memory --max-memory=4294967296 --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base})
  RUSTFLAGS="-C target-feature=+simd128,+atomics,+bulk-memory" \
    cargo rustc "${options[@]}" --target-dir target/threads -Z build-std=std,panic_abort -- \
    "${codegen[@]}" -C target-feature="$2" "${link[@]/#/-Clink-arg=}"
  bind "$1" target/threads --enable-threads "${@:3}"
}

build_grammar() {
  local module=$generated/grammar.wasm
  [[ -e $module && -z $(find grammar Cargo.toml Cargo.lock .cargo "$0" -newer $module -print -quit) ]] && return
  # Cargo links llguidance as a module by itself too, where the clock that grammar/src/module.rs defines is missing.
  RUSTFLAGS=-Clink-arg=--allow-undefined \
    cargo rustc --package samebit-grammar "${options[@]}" --target-dir target/grammar -- -Clink-arg=-zstack-size=4194304
  wasm-opt -O1 --strip-debug "${features[@]}" target/grammar/$target/web/samebit_grammar.wasm -o $module
  touch -r target/package-started $module
}

build_images() {
  local module=$generated/images.wasm
  [[ -e $module && -z $(find images Cargo.toml Cargo.lock .cargo "$0" -newer $module -print -quit) ]] && return
  cargo rustc --package samebit-images "${options[@]}"
  wasm-opt -O2 --strip-debug "${features[@]}" target/$target/web/samebit_images.wasm -o $module
  touch -r target/package-started $module
}

# Most of a build is on one core.
{
  build_with_threads threads +relaxed-simd --enable-relaxed-simd
  build_with_threads simd128-threads +simd128
} &
build_without_threads
build_grammar
build_images
wait $!

small=target/$target/web/normalize.wasm
mkdir -p "$(dirname $small)"
rustc --edition 2024 --crate-type cdylib --target $target -D warnings -C opt-level=z -C panic=abort \
  -C strip=symbols -C link-arg=-zstack-size=1024 src/web/normalize_module.rs -o $small
echo "export const bytes: number[] = [$(od -An -v -tu1 $small | xargs | tr ' ' ,)];" >$generated/normalize.ts

# Tabs share an engine only if they have the same build.
echo "export const BUILD = \"$(cat $generated/*/*.wasm pkg/src/*.ts pkg/src/shared/*.ts | cksum)\";" >$generated/build.ts

rm -rf pkg/dist
# Comments stay in the types, and out of what a page fetches.
tsc -p pkg --emitDeclarationOnly
tsc -p pkg --declaration false --removeComments
for build in simd128 relaxed simd128-threads threads; do
  mkdir -p pkg/dist/wasm/$build
  cp $generated/$build/samebit{.js,_bg.wasm} pkg/dist/wasm/$build
done
cp $generated/{grammar,images}.wasm pkg/dist/wasm
# In development, Vite before 8 would move a .js entry away from its workers and wasm. It leaves a .jsx one in place.
for entry in index inline prompt-api; do echo "export * from \"./$entry.js\";" >pkg/dist/$entry.jsx; done
