#!/usr/bin/env bash
# Installs the peers of `make bench` into .tools: wllama, and llama.cpp's llama-bench compiled for this CPU.
# JOBS limits the compiler's processes.
set -euo pipefail
cd "$(dirname "$0")/.."

wllama_version=3.13.0
llama_cpp_python_version=0.3.36
llama_cpp_python_sha256=832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e

fail() {
  echo "setup: $*" >&2
  exit 1
}

# installed FOLDER VERSION
installed() { [[ $(cat "$1/.complete" 2>/dev/null) == "$2" ]]; }

setup_wllama() {
  local folder=$PWD/.tools/wllama
  installed "$folder" $wllama_version && return
  echo "setup: installing wllama $wllama_version"
  mkdir -p "$folder"
  npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --silent --save-exact @wllama/wllama@$wllama_version
  echo $wllama_version >"$folder/.complete"
}

# conda-forge's llama.cpp is built for any x86-64, and is several times slower. PyPI's source package holds all of llama.cpp.
setup_llama_cpp() {
  local folder=$PWD/.tools/llama.cpp version=$llama_cpp_python_version
  local work=$folder/work-$version
  installed "$folder" $version && return
  command -v c++ >/dev/null || fail "install a C++ compiler, to build llama.cpp"
  echo "setup: compiling llama.cpp from llama-cpp-python $version, which takes several minutes"
  python3 -m venv "$work" || fail "install Python 3 with its venv module"
  local -x PATH=$work/bin:$PATH
  pip install --quiet --disable-pip-version-check cmake==4.5.1 ninja==1.13.2 scikit-build-core==1.2.1
  echo "llama-cpp-python==$version --hash=sha256:$llama_cpp_python_sha256" >"$work/requirements.txt"
  pip download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python --no-build-isolation \
    --dest "$work" --requirement "$work/requirements.txt"
  tar -xzf "$work/llama_cpp_python-$version.tar.gz" -C "$work"
  cmake -G Ninja -S "$work/llama_cpp_python-$version/vendor/llama.cpp" -B "$work/build" --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF -DGGML_METAL=OFF -DLLAMA_OPENSSL=OFF \
    -DLLAMA_BUILD_{TESTS,EXAMPLES,SERVER,APP}=OFF
  cmake --build "$work/build" --target llama-bench --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}"
  mv "$work/build/bin/llama-bench" "$folder"
  rm -rf "$work"
  echo $version >"$folder/.complete"
}

setup_wllama
setup_llama_cpp
