#!/usr/bin/env bash
# run.sh [FOLDER]: checks samebit's kernels on this machine's GPU, then times samebit and llama.cpp on the same synthetic
# models. It prints the results and writes them into FOLDER (./results). A step that fails stops no other, but the exit
# status is then 1. It needs x86-64 Linux and a GPU's Vulkan driver, and installs nothing.
#
#   MODELS                  samebit's synthetic models. Each is written to TMPDIR in turn; llama-8b takes 4.5 GB.
#   PREFILL, DEPTH, TOKENS  the prompt's length, and how many TOKENS are generated after DEPTH others
#   REPORT_FLAGS            flags for `samebit report`
#
# llama.cpp takes a software adapter only if it is named: MODELS=tiny GGML_VK_VISIBLE_DEVICES=0 ./run.sh
set -euo pipefail

kit=$(cd "$(dirname "$0")" && pwd)
results=${1:-results}
read -ra models <<<"${MODELS:-qwen3-0.6b llama-8b}"
read -ra report_flags <<<"${REPORT_FLAGS:-}"
prefill=${PREFILL:-512}
depth=${DEPTH:-128}
tokens=${TOKENS:-128}
failed=()

exists() { compgen -G "$1" >/dev/null; }

# has_driver PATTERN: whether the loader finds such a manifest by itself.
has_driver() { exists "/etc/vulkan/icd.d/$1" || exists "/usr/share/vulkan/icd.d/$1" || exists "/usr/local/share/vulkan/icd.d/$1"; }

# The variables reach only this script's commands.
find_driver() {
  local mounted=/usr/local/nvidia
  export LD_LIBRARY_PATH=$kit/vulkan/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  # Containers mount NVIDIA's driver where the loader does not look.
  if ! has_driver 'nvidia*.json' && exists "$mounted/share/vulkan/icd.d/*.json"; then
    export VK_ADD_DRIVER_FILES=${VK_ADD_DRIVER_FILES:-$mounted/share/vulkan/icd.d}
    LD_LIBRARY_PATH+=:$mounted/lib64
  fi
  # Other drivers keep the system's own X11 libraries.
  if [[ -e /dev/nvidiactl ]]; then
    LD_LIBRARY_PATH+=:$kit/nvidia/lib
    export __EGL_VENDOR_LIBRARY_DIRS=${__EGL_VENDOR_LIBRARY_DIRS:-$mounted/share/glvnd/egl_vendor.d:/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d}
  fi
  [[ -n ${VK_DRIVER_FILES:-}${VK_ADD_DRIVER_FILES:-} ]] || has_driver '*.json' ||
    echo "run.sh: found no Vulkan driver. Name its manifest, such as nvidia_icd.json, in VK_DRIVER_FILES."
}

# step NAME FILE COMMAND...: adds the command's output to a file of the results.
step() {
  local name=$1 file=$results/$2
  shift 2
  echo "run.sh: $name"
  "$@" | tee -a "$file" || failed+=("$name")
}

# Naming the device makes llama-bench fail without one, where it would time the CPU.
# Which kind of attention is faster depends on the GPU, so both are timed.
llama_bench() { "$kit/llama.cpp/bin/llama-bench" --device Vulkan0 --n-gpu-layers 999 --flash-attn 0,1 "$@"; }

bench() {
  local model=$1 gguf=$work/$1.gguf
  : >"$results/$model.txt"
  echo "run.sh: writing $model"
  if "$kit/samebit" bench --synthetic "$model" --format q4_0 --write-gguf "$gguf"; then
    step "samebit on $model" "$model.txt" \
      "$kit/samebit" bench "$gguf" --route gpu --prefill "$prefill" --depth "$depth" --tokens "$tokens"
    if [[ -d $kit/llama.cpp ]]; then
      # In one command, the depth would apply to the prompt too.
      step "llama.cpp's prefill on $model" "$model.txt" llama_bench -m "$gguf" -p "$prefill" -n 0
      step "llama.cpp's decoding on $model" "$model.txt" llama_bench -m "$gguf" -p 0 -n "$tokens" -d "$depth"
    fi
  else
    failed+=("writing $model")
  fi
  rm -f "$gguf"
}

main() {
  local model
  find_driver
  [[ -d $kit/llama.cpp ]] || echo "run.sh: this kit has no llama.cpp, so only samebit is timed"
  : >"$results/report.md"
  step "samebit's report" report.md "$kit/samebit" report "${report_flags[@]}"
  for model in "${models[@]}"; do bench "$model"; done
  echo "run.sh: the results are in $results"
  ((${#failed[@]})) || return 0
  printf 'run.sh: failed: %s\n' "${failed[@]}"
  echo "run.sh: if no GPU was found, name its driver's manifest in VK_DRIVER_FILES. VK_LOADER_DEBUG=error,driver shows the search."
  return 1
}

mkdir -p "$results"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
main 2>&1 | tee "$results/log.txt"
