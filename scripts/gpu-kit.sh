#!/usr/bin/env bash
# Packs target/samebit-gpu-kit.tar.gz: the release binary, the Vulkan loader, llama.cpp's benchmark and run.sh, for a
# machine with a GPU's driver and no network. Both machines are x86-64 Linux, and that one's glibc is no older than the
# binary needs. SAMEBIT_BIN names another binary.
set -euo pipefail
cd "$(dirname "$0")/.."

binary=${SAMEBIT_BIN:-target/release/samebit}
archive=target/samebit-gpu-kit.tar.gz
limit=55000000
tools=$PWD/.tools/gpu-kit

loader_packages=(libvulkan-loader)
# NVIDIA's Vulkan driver loads X11 and EGL even with no display, and a bare machine has neither.
nvidia_packages=(libegl libglvnd libxcb xorg-libx11 xorg-libxau xorg-libxdmcp xorg-libxext)
# The `cpu` build is the one without CUDA. It has the Vulkan back end.
llama_packages=('llama.cpp=9222=cpu*' libgcc libgomp libstdcxx openssl=3)

fail() {
  echo "gpu-kit: $*" >&2
  exit 1
}

# fetch PART PACKAGE...: puts the packages' programs, libraries and licences in $tools/PART, once.
fetch() {
  local folder=$tools/$1 record package licenses
  shift
  [[ $(cat "$folder/.complete" 2>/dev/null) == "$*" ]] && return
  command -v micromamba >/dev/null || fail "install micromamba, for the Vulkan loader and llama.cpp"
  echo "gpu-kit: installing $*"
  rm -rf "$folder" "$work/prefix"
  mkdir -p "$folder/licenses"
  micromamba create --yes --quiet --no-deps --prefix "$work/prefix" --override-channels --channel conda-forge "$@"
  # Installing writes the prefix into some libraries, so the files come from the packages as they were published.
  for record in "$work"/prefix/conda-meta/*.json; do
    package=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")
    cp -a "${package:?}/lib" "$folder"
    [[ ! -d $package/bin ]] || cp -a "$package/bin" "$folder"
    for licenses in "$package"/{info,share}/licenses; do
      [[ ! -d $licenses ]] || cp -RLT "$licenses" "$folder/licenses/${package##*/}"
    done
  done
  echo "$*" >"$folder/.complete"
}

# add PART FILE...: copies files that were fetched into the kit, with their licences.
add() {
  local part=$1
  shift
  mkdir "$kit/$part"
  (cd "$tools/$part" && cp -RL --parents licenses "$@" "$kit/$part")
}

# llama.cpp links to MKL, which is far larger than the kit. It calls MKL only to multiply on the CPU, which would spoil a
# GPU's timing anyway.
add_mkl_stand_in() {
  cc -shared -fPIC -x c -o "$kit/llama.cpp/lib/libmkl_rt.so.3" - <<'C'
#include <stdio.h>
#include <stdlib.h>
void MKL_Set_Num_Threads(void) {}
void cblas_sgemm(void) {
  fputs("llama-bench multiplied on the CPU, and this kit has no MKL\n", stderr);
  _Exit(1);
}
C
}

# Packs the kit, and says whether it fits.
pack() {
  tar --create --gzip --owner 0 --group 0 --numeric-owner --file "$work/archive" --directory "$work" "${kit##*/}" ||
    fail "cannot write the archive"
  size=$(stat --format %s "$work/archive")
  ((size <= limit))
}

[[ $(uname -sm) == "Linux x86_64" ]] || fail "the kit is built on x86-64 Linux only"
[[ -x $binary ]] || fail "there is no program at $binary; run 'make native', or name one in SAMEBIT_BIN"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
kit=$work/samebit-gpu-kit
mkdir -p "$kit" target
rm -f $archive

fetch vulkan "${loader_packages[@]}"
fetch nvidia "${nvidia_packages[@]}"
fetch llama.cpp "${llama_packages[@]}"

install "$binary" "$kit/samebit"
install scripts/gpu-kit-run.sh "$kit/run.sh"
cp LICENSE-APACHE LICENSE-MIT "$kit"
add vulkan lib/libvulkan.so.1
add nvidia lib/lib{EGL.so.1,GLdispatch.so.0,X11.so.6,Xau.so.6,Xdmcp.so.6,Xext.so.6,xcb.so.1}
add llama.cpp bin/llama-bench lib/lib{llama{,-common},ggml{,-base,-blas,-cpu,-vulkan}}.so.0 \
  lib/lib{crypto.so.3,gcc_s.so.1,gomp.so.1.0.0,ssl.so.3,stdc++.so.6}
# The link of this name is in another package.
mv "$kit"/llama.cpp/lib/libgomp.so.1{.0.0,}
add_mkl_stand_in

if ! pack; then
  echo "gpu-kit: leaving llama.cpp out, since with it the archive has $size bytes, and the limit is $limit" >&2
  rm -r "$kit/llama.cpp"
  pack || fail "even without llama.cpp the archive has $size bytes"
fi
mv "$work/archive" $archive
echo "gpu-kit: wrote $archive, $size bytes. On the GPU's machine: tar -xf ${archive##*/} && ${kit##*/}/run.sh"
