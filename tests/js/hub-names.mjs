// Repositories as publishers lay them out, and the ways in which people name them.

import { fixture, PAGE } from "./model-files.mjs";

export const FOUR_BITS = { "tiny.gguf": fixture("tiny-q4_0.gguf") };
export const EIGHT_BITS = { "tiny.gguf": fixture("tiny-q8_0.gguf") };

/** Publishes two commits of `owner/model`, and returns sources with the model that each stands for. */
export function publishSpellings(host) {
  const commit = host.publish("owner/model", { "tiny-Q8_0.gguf": EIGHT_BITS["tiny.gguf"] });
  const others = ["MTP/tiny-Q8_0-MTP.gguf", "dflash-tiny-Q8_0.gguf", "imatrix.gguf", "mmproj-F16.gguf"];
  host.publish("owner/model", {
    // A load that chose one of these would fail.
    ...Object.fromEntries(others.map((name) => [name, PAGE])),
    "tiny-UD-Q2_K_XL.gguf": EIGHT_BITS["tiny.gguf"],
    "tiny-UD-Q4_K_XL.gguf": FOUR_BITS["tiny.gguf"],
  });
  return [
    [" owner/model/ ", FOUR_BITS],
    ["owner/model:UD-Q4_K_XL", FOUR_BITS],
    ["hf.co/owner/model:tiny-UD-Q2_K_XL.gguf", EIGHT_BITS],
    [`${host.hub}/owner/model?show_file_info=tiny-UD-Q2_K_XL.gguf`, EIGHT_BITS],
    [`${host.hub}/owner/model/blob/main/tiny-UD-Q4_K_XL.gguf`, FOUR_BITS],
    [`${host.hub}/owner/model/tree/${commit}`, EIGHT_BITS],
  ];
}

/** Publishes `owner/onnx` as Transformers.js's conversions are laid out, and returns what its refusal has to match. */
export function publishOnnx(host) {
  host.tags = ["onnx", "base_model:quantized:maker/original", "base_model:maker/original"];
  host.publish("owner/onnx", { "config.json": fixture("bert/config.json"), "onnx/model.onnx": Buffer.alloc(8) });
  return /owner\/onnx: .* ONNX.* made from maker\/original/;
}
