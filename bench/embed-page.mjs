// Runs in a tab: holds one embedder or tokenizer, ours or Transformers.js, and times each by the same clock.

/** @typedef {(texts: string[]) => Promise<number[][]>} Embed */

/** @type {Embed} */
let embed;
/** @type {(text: string) => Promise<number[]>} */
let tokenize;

const ON_THE_CPU = /** @type {const} */ ({ route: "cpu", hub: "/hub", cache: false });

/**
 * The paths are the benchmark's site's, which the type checker cannot follow.
 * @param {string} path
 */
const fromSite = (path) => import(path);

/** @returns {Promise<typeof import("../pkg/dist/index.js")>} */
const importSamebit = () => fromSite("/samebit/index.js");

async function importTransformers() {
  const module = await fromSite("/transformers/@huggingface/transformers/dist/transformers.min.js");
  Object.assign(module.env, { allowRemoteModels: false, allowLocalModels: true, localModelPath: "/gguf/" });
  module.env.useBrowserCache = false;
  return module;
}

/** @param {() => Promise<unknown>} work */
async function milliseconds(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/**
 * @param {"q8_0" | "int8"} quantize
 * @param {number} threads
 */
export async function openSamebit(quantize, threads) {
  const { load } = await importSamebit();
  const options = { ...ON_THE_CPU, quantize, threads };
  const { embeddings, info } = await load("sentence-transformers/all-MiniLM-L6-v2", options);
  embed = async (input) => (await embeddings.create({ input })).data.map(({ embedding }) => embedding);
  return { threads: info.threads, device: info.device };
}

/**
 * @param {"fp32" | "q8"} dtype
 * @param {number} threads
 */
export async function openTransformers(dtype, threads) {
  const { env, pipeline } = await importTransformers();
  // These are the files that it would take from a CDN.
  const runtime = `${location.origin}/transformers/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify`;
  const { wasm, versions } = env.backends.onnx;
  Object.assign(wasm, { numThreads: threads, wasmPaths: { mjs: `${runtime}.mjs`, wasm: `${runtime}.wasm` } });
  const extract = await pipeline("feature-extraction", "Xenova/all-MiniLM-L6-v2", { device: "wasm", dtype });
  embed = async (texts) => (await extract(texts, { pooling: "mean", normalize: true })).tolist();
  return { threads: wasm.numThreads, device: `${env.version} on ONNX Runtime ${versions.web}` };
}

/**
 * @param {string[]} texts
 * @returns {Promise<number>} texts a second
 */
export async function rate(texts) {
  const start = performance.now();
  const vectors = await embed(texts);
  return (1000 * vectors.length) / (performance.now() - start);
}

/**
 * Each text goes alone, since the peer's q8 rounds a whole batch with one scale.
 * @param {string[]} texts
 */
export async function vectors(texts) {
  const found = [];
  for (const text of texts) found.push(...(await embed([text])));
  return found;
}

/**
 * `inspect` does all of a load that comes before the weights: it starts a worker and its wasm, and builds the tokenizer.
 * @param {string} model
 */
export async function timeOurVocabulary(model) {
  const { inspect } = await importSamebit();
  return milliseconds(async () => {
    const { error } = await inspect(model, ON_THE_CPU);
    if (error) throw error;
  });
}

/** @param {string} model */
export async function timeTheirVocabulary(model) {
  const { AutoTokenizer } = await importTransformers();
  return milliseconds(() => AutoTokenizer.from_pretrained(model));
}

/** @param {string} model */
export async function openTokenizer(model) {
  ({ tokenize } = await (await importSamebit()).load(model, ON_THE_CPU));
}

/**
 * @param {string} text is repeated
 * @param {number} length
 */
export const timeTokenizing = (text, length) => milliseconds(() => tokenize("".padEnd(length, text)));
