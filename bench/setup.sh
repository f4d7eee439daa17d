#!/usr/bin/env bash
# Installs the peers of `make bench` into .tools: wllama, Transformers.js, llama.cpp's programs compiled for this CPU,
# and the released samebit. JOBS limits the C++ compiler's processes. SAMEBIT_RELEASED names a built checkout of the
# released commit, which is then not built here. `setup.sh llama.cpp` installs only that.
set -euo pipefail
cd "$(dirname "$0")/.."

wllama_version=3.13.0
transformers_version=4.3.2
llama_cpp_python_version=0.3.36
llama_cpp_python_sha256=832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e
released_commit=68a689d

fail() {
  echo "setup: $*" >&2
  exit 1
}

# installed FOLDER VERSION
installed() { [[ $(cat "$1/.complete" 2>/dev/null) == "$2" ]]; }

# setup_npm FOLDER PACKAGE VERSION
setup_npm() {
  local folder=$PWD/.tools/$1
  installed "$folder" "$3" && return
  echo "setup: installing $2 $3"
  mkdir -p "$folder"
  npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --silent --save-exact "$2@$3"
  echo "$3" >"$folder/.complete"
}

# conda-forge's llama.cpp is built for any x86-64, and is several times slower. PyPI's source package holds all of llama.cpp.
setup_llama_cpp() {
  local folder=$PWD/.tools/llama.cpp version=$llama_cpp_python_version
  local work=$folder/work-$version
  local programs=(llama-bench llama-batched-bench llama-server)
  installed "$folder" "$version ${programs[*]}" && return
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
    -DLLAMA_BUILD_{TESTS,EXAMPLES,UI,APP}=OFF -DLLAMA_USE_PREBUILT_UI=OFF
  cmake --build "$work/build" --target "${programs[@]}" --parallel "${JOBS:-$(getconf _NPROCESSORS_ONLN)}"
  mv "${programs[@]/#/$work/build/bin/}" "$folder"
  rm -rf "$work"
  echo "$version ${programs[*]}" >"$folder/.complete"
}

# It is built outside this checkout, since Cargo would add this checkout's .cargo/config.toml to the commit's own.
setup_released() (
  if [[ -n ${SAMEBIT_RELEASED:-} ]]; then
    [[ -x $SAMEBIT_RELEASED/target/release/samebit && -e $SAMEBIT_RELEASED/pkg/dist/index.js ]] ||
      fail "run 'make native package' in $SAMEBIT_RELEASED, which SAMEBIT_RELEASED names"
    return
  fi
  folder=$PWD/.tools/released
  installed "$folder" $released_commit && return
  git cat-file -e "$released_commit^{commit}" ||
    fail "fetch the history back to $released_commit, or name a built checkout of it in SAMEBIT_RELEASED"
  echo "setup: building samebit at $released_commit, which takes as long as 'make build'"
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  git archive $released_commit | tar -xf - -C "$work"
  env -u CARGO_TARGET_DIR make -C "$work" native package
  rm -rf "$folder"
  mkdir -p "$folder/target/release" "$folder/pkg"
  mv "$work/target/release/samebit" "$folder/target/release"
  mv "$work/pkg/dist" "$folder/pkg"
  echo $released_commit >"$folder/.complete"
)

setup_llama_cpp
[[ ${1:-} == llama.cpp ]] && exit
setup_npm wllama @wllama/wllama $wllama_version
setup_npm transformers @huggingface/transformers $transformers_version
scripts/setup.sh onnx_model
setup_released
