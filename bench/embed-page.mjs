// Runs in a tab: holds one embedder of MiniLM, ours or Transformers.js, and times each by the same clock.

/** @typedef {(texts: string[]) => Promise<number[][]>} Embed */

/** @type {Embed} */
let embed;

/**
 * The paths are the benchmark's site's, which the type checker cannot follow.
 * @param {string} path
 */
const fromSite = (path) => import(path);

/**
 * @param {"q8_0" | "int8"} quantize
 * @param {number} threads
 */
export async function openSamebit(quantize, threads) {
  /** @type {typeof import("../pkg/dist/index.js")} */
  const { load } = await fromSite("/samebit/index.js");
  const options = { route: /** @type {const} */ ("cpu"), hub: "/hub", cache: false, quantize, threads };
  const { embeddings, info } = await load("sentence-transformers/all-MiniLM-L6-v2", options);
  embed = async (input) => (await embeddings.create({ input })).data.map(({ embedding }) => embedding);
  return { threads: info.threads, device: info.device };
}

/**
 * @param {"fp32" | "q8"} dtype
 * @param {number} threads
 */
export async function openTransformers(dtype, threads) {
  const { env, pipeline } = await fromSite("/transformers/@huggingface/transformers/dist/transformers.min.js");
  Object.assign(env, { allowRemoteModels: false, allowLocalModels: true, localModelPath: "/gguf/" });
  env.useBrowserCache = false;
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
