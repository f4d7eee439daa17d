#!/usr/bin/env bash
# Runs each fuzz target, or those named, for FUZZ_SECONDS (600 by default). A finding lands in fuzz/artifacts.
set -euo pipefail
cd "$(dirname "$0")/.."

models=tests/fixtures/models
corpus=target/fuzz/corpus
mkdir -p $corpus/{config,gguf,grammar,image,request,safetensors,tokenizer}

# seed TARGET FILE BYTES: the first byte chooses the folder, as in fuzz/src/lib.rs.
seed() {
  local index=0 folder
  for folder in tiny gemma3 gemma4 gpt2 qwen3 smollm3 bert; do
    { printf '%b' "\\0$index" && head -c "$3" "$models/$folder/$2"; } >"$corpus/$1/$folder-$2"
    index=$((index + 1))
  done
}

seed config config.json 20000
seed safetensors model.safetensors 14000
seed tokenizer tokenizer.json 20000
seed tokenizer tokenizer_config.json 20000
for file in "$models"/*.gguf; do head -c 20000 "$file" >"$corpus/gguf/$(basename "$file")"; done
cp fuzz/request.json $corpus/request
cp fuzz/grammar.lark $corpus/grammar
python3 - $corpus/grammar $corpus/image <<'PYTHON'
import base64, json, pathlib, sys

for case in json.loads(pathlib.Path("tests/fixtures/image-files.json").read_text()):
    pathlib.Path(sys.argv[2], case["name"]).write_bytes(base64.b64decode(case["file"]))

libraries = json.loads(pathlib.Path("tests/fixtures/library-schemas.json").read_text())
for kind, schema in (libraries["zod"] | libraries["pydantic"]).items():
    pathlib.Path(sys.argv[1], f"{kind}.json").write_text(json.dumps(schema))
    for name, field in schema["properties"].items():
        if "pattern" in field:
            pathlib.Path(sys.argv[1], f"{kind}-{name}.txt").write_text(field["pattern"])
PYTHON

# The dependencies are those of the product.
cp Cargo.lock fuzz/Cargo.lock
(($#)) || set -- config gguf grammar image request safetensors tokenizer
for target in "$@"; do
  # The parsers have no unsafe code, so overflow checks and the limits find what there is, without a sanitizer.
  cargo fuzz run --sanitizer none --debug-assertions --release --target-dir target/fuzz "$target" "$corpus/$target" -- \
    -max_total_time="${FUZZ_SECONDS:-600}" -timeout=10 -rss_limit_mb=1024 -print_final_stats=1
done
