/** Runs one engine, off the page's thread. */

import { type ErrorFields, SamebitError, toError } from "../error.js";
import type { EngineEvent, EngineInfo, Progress } from "../options.js";
import type { Answer, Call, Calls, Source } from "../protocol.js";
import { Folders } from "../storage/folders.js";
import type { load, WebCompletion, WebEngine } from "../wasm/simd128/samebit.js";
import { GrammarEngine } from "./grammar.js";

/** What each build's worker brings. */
interface Wasm {
  initialize(): Promise<unknown>;
  load: typeof load;
  /** Resolves to whether the thread has started. */
  startThread?(): Promise<boolean>;
}

let wasm: Wasm;
let engine: WebEngine;
let requestStop: ((value: unknown) => void) | undefined;
let ended: Promise<unknown> | undefined;
const requests = new Map<number, WebCompletion | undefined>();
const grammars = new GrammarEngine();

const answer = (message: Answer): void => postMessage(message);

/** Returns `info` with the threads that there are. */
async function startThreads(info: EngineInfo): Promise<EngineInfo> {
  const started = await Promise.all(Array.from({ length: info.threads - 1 }, () => wasm.startThread?.()));
  if (started.includes(false)) info.reason += "; not all of its threads could be started";
  return { ...info, threads: 1 + started.filter(Boolean).length };
}

async function onEvent(event: EngineEvent): Promise<void> {
  answer({ event });
  // The app hears at once, before the tokens that follow. A first load starts its threads itself.
  if (event.type === "recovered" && engine) await startThreads(event.info);
}

async function start({ name, names, blobs }: Source, options: string): Promise<EngineInfo> {
  await wasm.initialize();
  const storage = new Folders((progress) => answer({ progress }));
  const onProgress = (progress: Progress): void => {
    answer({ progress });
    storage.relay(progress);
  };
  const stop = new Promise((resolve) => {
    requestStop = resolve;
  });
  const loading = wasm.load(name, names, blobs, options, { storage, grammars, onEvent, onProgress, stop });
  ended = loading.then((engine) => engine.ended()).catch(() => {});
  engine = await loading;
  return startThreads(engine.info());
}

const calls: Calls = {
  load: start,
  async stop() {
    requestStop?.(undefined);
    await ended;
  },
  loseGpu: () => engine.loseGpu(),
  async create(handle, kind, body) {
    let request: WebCompletion;
    try {
      request = engine.create(kind, body);
    } catch (error) {
      if (!grammars.isWanted) throw error;
      requests.set(handle, undefined);
      await grammars.start();
      // It may have been closed meanwhile.
      return requests.delete(handle) && calls.create(handle, kind, body);
    }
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
    // The engine's own errors are plain objects. After a trap or an overflow, its memory cannot be trusted.
    answer(
      cause instanceof Error && !(cause instanceof SamebitError)
        ? { fatal: fields(cause) }
        : { id, error: fields(cause) },
    );
  }
}

export function serve(build: Wasm): void {
  wasm = build;
  addEventListener("message", respond);
  // A trap in the engine's own loop has no caller to reject.
  addEventListener("unhandledrejection", ({ reason }) => {
    if (reason instanceof WebAssembly.RuntimeError || reason instanceof RangeError) answer({ fatal: fields(reason) });
  });
}
