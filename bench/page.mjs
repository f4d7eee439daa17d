// Runs in a tab: holds one engine, ours, the released one or wllama, and times each by the same clock.

/**
 * @typedef {import("../pkg/dist/index.js").LoadOptions} LoadOptions
 * @typedef {{ route: "cpu" | "gpu", threads: number, contextLength: number }} SharedOptions
 * @typedef {SharedOptions & Pick<LoadOptions, "speculate" | "relaxedSimd" | "sampler" | "cacheTokens" | "inputs">} Options
 * @typedef {"samebit" | "released" | "wllama"} EngineName
 * @typedef {{ threads: number, device: string, create(body: any): Promise<any> }} Engine
 * @typedef {{ ms: number, computed: number, generated: number, text: string, ownRate: number }} Timed
 */

/** @type {Engine} */
let engine;

/**
 * The paths are the benchmark's site's, which the type checker cannot follow.
 * @param {string} path
 */
const fromSite = (path) => import(path);

/** @type {(entry: string, files: File[], options: Options) => Promise<Engine>} */
async function loadSamebit(entry, files, options) {
  /** @type {typeof import("../pkg/dist/index.js")} */
  const { load } = await fromSite(entry);
  const { info, chat, completions } = await load(files, { speculate: false, ...options });
  const create = (/** @type {any} */ body) =>
    body.messages ? chat.completions.create(body) : completions.create(body);
  return { threads: info.threads, device: info.device, create };
}

/** @type {Record<EngineName, (files: File[], options: Options) => Promise<Engine>>} */
const LOADERS = {
  samebit: (files, options) => loadSamebit("/samebit/index.js", files, options),
  released: (files, options) => loadSamebit("/released/index.js", files, options),

  async wllama(files, { route, threads, contextLength }) {
    const { Wllama } = await fromSite("/wllama/index.min.js");
    const wllama = new Wllama({ default: "/wllama/wasm/wllama.wasm" }, { suppressNativeLog: true });
    // Its fallback build would come from a CDN.
    wllama.setCompat(null);
    // One slot and no warm-up make its start as short and as small as it can be.
    const lean = { n_parallel: 1, warmup: false };
    // Without a full cache for sliding layers, it computes some of a cached prompt again.
    const cache = { n_ctx: contextLength, swa_full: true };
    const layers = route === "gpu" ? 999 : 0;
    await wllama.loadModel(files, { n_threads: threads, n_gpu_layers: layers, ...lean, ...cache });
    const device = `llama.cpp ${Wllama.getLibllamaVersion()}`;
    const create = (/** @type {any} */ body) =>
      body.messages ? wllama.createChatCompletion(body) : wllama.createCompletion(body);
    return { threads: wllama.getNumThreads(), device, create };
  },
};

/**
 * Copies a model into the origin's private file system, where a page would cache it.
 * @param {string} url
 * @param {string} name
 */
export async function store(url, name) {
  const response = await fetch(url);
  if (!response.ok || !response.body) throw new Error(`${url}: ${response.status}`);
  const handle = await (await navigator.storage.getDirectory()).getFileHandle(name, { create: true });
  await response.body.pipeTo(await handle.createWritable());
}

/**
 * @param {EngineName} engineName
 * @param {string | string[]} stored a model's name, or that and its mmproj's
 * @param {Options} options
 */
export async function open(engineName, stored, options) {
  if (!crossOriginIsolated) throw new Error("the page is not cross-origin isolated");
  const folder = await navigator.storage.getDirectory();
  const files = [stored].flat().map(async (name) => (await folder.getFileHandle(name)).getFile());
  engine = await LOADERS[engineName](await Promise.all(files), options);
  return { threads: engine.threads, device: engine.device };
}

/**
 * @param {Engine["create"]} create
 * @param {object} body greedy, unless it says otherwise
 * @returns {Promise<Timed>} `computed` counts the prompt's tokens that were not in the cache
 */
export async function timed(create, body) {
  const start = performance.now();
  const { timings, usage, choices } = await create({ temperature: 0, top_k: 1, ...body });
  return {
    ms: performance.now() - start,
    computed: timings.prompt_n,
    generated: usage.completion_tokens,
    text: choices[0].message?.content ?? choices[0].text,
    ownRate: timings.predicted_per_second,
  };
}

/** @param {object} body */
export const request = (body) => timed(engine.create, body);

/**
 * Asks for the first token about an image, which wllama takes in a part of its own kind.
 * @param {EngineName} engineName
 * @param {string} url
 * @param {string} text
 */
export async function requestAbout(engineName, url, text) {
  const image =
    engineName === "wllama"
      ? { type: "image", data: await (await fetch(url)).arrayBuffer() }
      : { type: "image_url", image_url: { url, detail: "low" } };
  return request({
    messages: [{ role: "user", content: [image, { type: "text", text }] }],
    max_tokens: 1,
    cache_prompt: false,
  });
}

/**
 * Sends all of the requests at once, and times them up to the last reply.
 * @param {object[]} bodies
 */
export async function requestTogether(bodies) {
  const start = performance.now();
  const replies = await Promise.all(bodies.map(request));
  return { replies, ms: performance.now() - start };
}

/**
 * From before the engine's code is fetched to the reply.
 * @param {Parameters<typeof open>} opening
 * @param {object} body
 */
export async function openAndRequest(opening, body) {
  const start = performance.now();
  const info = await open(...opening);
  return { ...info, ...(await request(body)), ms: performance.now() - start };
}

export async function adapter() {
  const info = (await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" }))?.info;
  const name = info ? `${info.vendor} ${info.architecture} ${info.description}`.trim() : "none";
  return { name, hardware: !!info && !info.isFallbackAdapter && !/swiftshader|llvmpipe|software/i.test(name) };
}

/**
 * The mean wait, in milliseconds, for a readback with no work before it.
 * @param {number} times
 */
export async function readbackInterval(times) {
  const [MAP_READ, COPY_DST] = [1, 8];
  const device = await (await navigator.gpu.requestAdapter())?.requestDevice();
  if (!device) throw new Error("there is no WebGPU adapter");
  const buffer = device.createBuffer({ size: 4, usage: MAP_READ | COPY_DST });
  const read = async () => {
    const encoder = device.createCommandEncoder();
    encoder.clearBuffer(buffer);
    device.queue.submit([encoder.finish()]);
    await buffer.mapAsync(MAP_READ);
    buffer.unmap();
  };
  // The first one starts anywhere within an interval.
  await read();
  const start = performance.now();
  for (let index = 0; index < times; index++) await read();
  const interval = (performance.now() - start) / times;
  device.destroy();
  return interval;
}
