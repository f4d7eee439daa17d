/** Runs one engine, off the page's thread. */

import { type ErrorFields, toError } from "../error.js";
import type { EngineInfo, Progress } from "../options.js";
import type { Answer, Call, Calls } from "../protocol.js";
import type { load, WebCompletion, WebEngine } from "../wasm/simd128/samebit.js";

/** What each build's worker brings. */
interface Wasm {
  initialize(): Promise<unknown>;
  load: typeof load;
  /** Resolves to whether the thread has started. */
  startThread?(): Promise<boolean>;
}

let wasm: Wasm;
let engine: WebEngine;
const requests = new Map<number, WebCompletion>();

const answer = (message: Answer): void => postMessage(message);

const calls: Calls = {
  async load({ name, names, blobs }, options) {
    await wasm.initialize();
    engine = await wasm.load(name, names, blobs, options, (progress: Progress) => answer({ progress }));
    const info: EngineInfo = engine.info();
    const started = await Promise.all(Array.from({ length: info.threads - 1 }, () => wasm.startThread?.()));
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

async function respond({ data: { id, method, args } }: MessageEvent<Call>): Promise<void> {
  try {
    answer({ id, value: await Reflect.apply(calls[method], undefined, args) });
  } catch (cause) {
    // After a trap, the module's memory cannot be trusted.
    answer(cause instanceof WebAssembly.RuntimeError ? { fatal: fields(cause) } : { id, error: fields(cause) });
  }
}

export function serve(build: Wasm): void {
  wasm = build;
  addEventListener("message", respond);
  // A trap in the engine's own loop has no caller to reject.
  addEventListener("unhandledrejection", ({ reason }) => {
    if (reason instanceof WebAssembly.RuntimeError) answer({ fatal: fields(reason) });
  });
}
