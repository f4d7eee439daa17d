// The benchmark's flags, and its models with their targets.

import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { fullSizeGguf, realGguf, realQuantised, syntheticGguf, wideVocabularyGguf } from "../scripts/programs.mjs";
import { ROOT } from "../scripts/site.mjs";

/**
 * @typedef {object} Model
 * @property {string} title
 * @property {() => Promise<string>} file
 * @property {{ prefill: number, decode: number, simd128?: number }} targets ratios to wllama
 * @property {{ prefill: number, decode: number }} [gains] ratios to the released commit, in Chromium
 * @property {boolean} [holdsNativeDecode] to a share of the bandwidth, and to a lead over llama.cpp
 * @property {boolean} [isNativeOnly] too large for a wasm memory
 * @property {boolean} [randomWeights] of a size at which a round of wllama takes minutes
 * @typedef {ReturnType<typeof readSettings>} Settings
 */

/** A checkout of the released commit with its native program and its package built, as bench/setup.sh leaves one. */
export const RELEASED = resolve(ROOT, process.env.SAMEBIT_RELEASED || ".tools/released");

/** A row with a target takes the median of so many rounds, unless they would take many minutes. */
export const ROUNDS = 7;

const Q4_0 = { prefill: 10, decode: 8, simd128: 5 };
const OTHERS = { prefill: 6, decode: 5 };
const OTHER_GAINS = { prefill: 1, decode: 1.25 };

/** @type {(title: string, preset: string) => Model} */
const synthetic = (title, preset) => ({
  title: `${title}, Q4_0`,
  file: () => syntheticGguf(preset),
  targets: { prefill: 4, decode: 4 },
  randomWeights: true,
});

/** @satisfies {Record<string, Model>} */
export const MODELS = {
  q4_0: {
    title: "SmolLM2-135M Q4_0",
    file: () => realGguf("Q4_0"),
    targets: Q4_0,
    gains: { prefill: 1, decode: 1.4 },
    holdsNativeDecode: true,
  },
  q8_0: {
    title: "SmolLM2-135M Q8_0",
    file: () => realGguf("Q8_0"),
    targets: OTHERS,
    gains: { prefill: 1.25, decode: 1.5 },
  },
  q4_k_m: { title: "SmolLM2-135M Q4_K_M", file: () => realQuantised("Q4_K_M"), targets: OTHERS, gains: OTHER_GAINS },
  gemma3: { title: "Gemma 3 270M Q4_K_M", file: wideVocabularyGguf, targets: OTHERS, gains: OTHER_GAINS },
  qwen3: {
    title: "Qwen3-0.6B's shape, Q4_0",
    file: () => fullSizeGguf("qwen3-0.6b"),
    targets: Q4_0,
    gains: OTHER_GAINS,
    randomWeights: true,
  },
  lfm2: synthetic("LFM2.5-350M's shape", "lfm2.5-350m"),
  qwen35: synthetic("Qwen3.5-0.8B's shape", "qwen3.5-0.8b"),
  mixture: synthetic("A mixture of 32 experts", "mixture"),
  gemma4: {
    title: "Gemma 4 E2B's shape, Q4_0",
    file: () => fullSizeGguf("gemma4-e2b"),
    targets: Q4_0,
    holdsNativeDecode: true,
    isNativeOnly: true,
    randomWeights: true,
  },
};

export const HYBRIDS = [MODELS.lfm2, MODELS.qwen35, MODELS.mixture];

/**
 * The chosen models, or else a section's usual ones, that a browser's CPU route can run.
 * @param {{ models: Model[] | undefined }} settings
 * @param {Model[]} usual
 */
export const modelsForBrowser = ({ models }, usual) => (models ?? usual).filter((model) => !model.isNativeOnly);

/** @param {string[]} sections */
const usage = (sections) => `usage: node bench/run.mjs [FLAGS]
  --only LIST     ${sections.join(",")}
  --models LIST   ${Object.keys(MODELS).join(",")}; each section has its own default
  --threads LIST  1,2 by default
  --repeats N     rounds; by default ${ROUNDS}, and fewer where the peer is slow or the target is far off
  --long          adds a prefill 8 times as long, and decode 16 times as deep
  --prefill N     tokens of prefill, and the depth of decode; 128 by default
  --tokens N      steps of decode; 32 by default
  --gpu           compares the GPU routes even on a software adapter, to try the benchmark itself
  --package DIR   the built package; pkg/dist by default
  --json FILE     target/bench.json by default
SAMEBIT_BIN names the native program, and SAMEBIT_RELEASED a built checkout of the released commit.`;

/**
 * @param {string} flag
 * @param {string} text
 */
function count(flag, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${flag} takes whole numbers above 0, not "${text}"`);
  return Number(text);
}

/**
 * @template Value
 * @param {string} flag
 * @param {string} list
 * @param {Record<string, Value>} known
 */
function choose(flag, list, known) {
  return list.split(",").map((name) => {
    if (!Object.hasOwn(known, name)) throw new Error(`--${flag} does not know "${name}"`);
    return /** @type {Value} */ (known[name]);
  });
}

/**
 * Exits with the usage if a flag is wrong.
 * @param {string[]} sections
 */
export function readSettings(sections) {
  const [text, flag] = /** @type {const} */ ([{ type: "string" }, { type: "boolean" }]);
  const lists = { only: text, models: text, threads: text };
  const others = { repeats: text, prefill: text, tokens: text, package: text, json: text };
  try {
    const { values } = parseArgs({ options: { ...lists, ...others, long: flag, gpu: flag, help: flag } });
    if (values.help) {
      console.log(usage(sections));
      process.exit(0);
    }
    const prefill = count("prefill", values.prefill ?? "128");
    return {
      only: choose("only", values.only ?? sections.join(), Object.fromEntries(sections.map((name) => [name, name]))),
      /** @type {Model[] | undefined} */
      models: values.models === undefined ? undefined : choose("models", values.models, MODELS),
      threads: [...new Set((values.threads ?? "1,2").split(",").map((item) => count("threads", item)))],
      repeats: values.repeats === undefined ? undefined : count("repeats", values.repeats),
      prefill,
      long: values.long ? { prefill: 8 * prefill, depth: 16 * prefill } : undefined,
      tokens: count("tokens", values.tokens ?? "32"),
      gpu: values.gpu ?? false,
      package: resolve(values.package ?? join(ROOT, "pkg/dist")),
      json: resolve(values.json ?? join(ROOT, "target/bench.json")),
    };
  } catch (error) {
    console.error(`${error instanceof Error ? error.message : error}\n${usage(sections)}`);
    process.exit(2);
  }
}
