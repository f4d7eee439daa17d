/** Runs one engine, off the page's thread. */

import { type ErrorFields, toError } from "./error.js";
import type { Progress } from "./options.js";
import type { Answer, Call, Calls } from "./protocol.js";
import initialize, { load, type WebCompletion, type WebEngine } from "./wasm/samebit.js";

let engine: WebEngine;
const requests = new Map<number, WebCompletion>();

const answer = (message: Answer): void => postMessage(message);

const calls: Calls = {
  async load({ name, names, blobs }, options) {
    await initialize();
    engine = await load(name, names, blobs, options, (progress: Progress) => answer({ progress }));
    return engine.info();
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
