/** Runs one engine, off the page's thread. */

import { chooseBuild, defaultThreads, type Shared } from "./builds.js";
import { type ErrorFields, toError } from "./error.js";
import type { EngineInfo, LoadOptions, Progress } from "./options.js";
import type { Answer, Call, Calls } from "./protocol.js";
import type { WebCompletion, WebEngine } from "./wasm/simd128/samebit.js";

let engine: WebEngine;
const requests = new Map<number, WebCompletion>();

const answer = (message: Answer): void => postMessage(message);

/** Resolves to whether the thread has started. */
function startThread(shared: Shared): Promise<boolean> {
  return new Promise<boolean>((resolve) => {
    const thread = new Worker(new URL("./thread.js", import.meta.url), { type: "module" });
    thread.addEventListener("error", (event) => {
      event.preventDefault();
      resolve(false);
    });
    thread.addEventListener("message", ({ data }: MessageEvent<boolean>) => resolve(data));
    thread.postMessage(shared);
  }).catch(() => false);
}

const calls: Calls = {
  async load({ name, names, blobs }, json) {
    const options: LoadOptions = JSON.parse(json);
    const { wasm, shared, singleBecause } = await chooseBuild(options);
    const filled = JSON.stringify({ ...options, threads: options.threads ?? defaultThreads() });
    engine = await wasm.load(name, names, blobs, filled, (progress: Progress) => answer({ progress }));
    const info: EngineInfo = engine.info();
    if (info.route === "cpu" && singleBecause) info.reason += `; it has one thread, since ${singleBecause}`;
    const started = await Promise.all(Array.from({ length: info.threads - 1 }, () => shared && startThread(shared)));
    if (started.includes(false)) info.reason += "; not all of its threads could be started";
    return { ...info, threads: 1 + started.filter(Boolean).length };
  },
  create(handle, isChat, body) {
    const request = engine.create(isChat, body);
    requests.set(handle, request);
    return request.isStream;
  },
  read: async (handle) => requests.get(handle)?.read() ?? [],
  close(handle) {
    requests.get(handle)?.free();
    requests.delete(handle);
  },
  tokenize: (text) => Array.from(engine.tokenize(text)),
  detokenize: (tokens) => engine.detokenize(tokens),
  modelList: () => engine.modelList(),
  counters: () => engine.counters(),
};

function fields(cause: unknown): ErrorFields {
  const { code, message, status, type, param } = toError(cause);
  return { code, message, status, type, param };
}

addEventListener("message", async ({ data: { id, method, args } }: MessageEvent<Call>) => {
  try {
    answer({ id, value: await Reflect.apply(calls[method], undefined, args) });
  } catch (cause) {
    // After a trap, the module's memory cannot be trusted.
    answer(cause instanceof WebAssembly.RuntimeError ? { fatal: fields(cause) } : { id, error: fields(cause) });
  }
});

// A trap in the engine's own loop has no caller to reject.
addEventListener("unhandledrejection", ({ reason }) => {
  if (reason instanceof WebAssembly.RuntimeError) answer({ fatal: fields(reason) });
});
