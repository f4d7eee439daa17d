/** Answers the calls of protocol.ts, with a wasm instance of its own. */

import type { AssetUrls } from "../assets.js";
import { errorFields, SamebitError } from "../error.js";
import { filesAt } from "../node/files.js";
import type { PromptProgress } from "../openai.js";
import type { EngineEvent, Progress } from "../options.js";
import type { Answer, Call, Calls, Source, WasmInfo } from "../protocol.js";
import { Folders } from "../storage/folders.js";
import type { wasm_bindgen as Wasm } from "../wasm/simd128/samebit.js";
import { GrammarEngine } from "./grammar.js";
import { ImageDecoder } from "./images.js";

interface Instance {
  wasm: Pick<typeof Wasm, "load" | "WebModel" | "WebAgreement">;
  /** Resolves to whether the thread has started. */
  startThread?(): Promise<boolean>;
  /** Threads leave the pool by themselves once the engine has ended. */
  threadsEnded?(): Promise<unknown>;
}

/** What each build brings. */
export type Instantiate = (moved: AssetUrls) => Promise<Instance>;

export class Server {
  readonly #instantiate: Instantiate;
  readonly #answer: (message: Answer) => void;
  readonly #requests = new Map<number, Wasm.WebCompletion | undefined>();
  readonly #storage = new Folders((progress) => this.#answer({ progress }));
  // The protocol sets each of these before it is used.
  #instance!: Instance;
  #grammars!: GrammarEngine;
  #images!: ImageDecoder;
  #model!: Wasm.WebModel;
  #engine!: Wasm.WebEngine;
  #agreement!: Wasm.WebAgreement;
  #wantsTower = false;
  #requestStop: ((value: unknown) => void) | undefined;
  #ended: Promise<unknown> | undefined;

  constructor(instantiate: Instantiate, answer: (message: Answer) => void) {
    [this.#instantiate, this.#answer] = [instantiate, answer];
    globalThis.addEventListener?.("error", this.#onUncaught);
    globalThis.addEventListener?.("unhandledrejection", this.#onUncaught);
  }

  async respond({ id, method, args }: Call): Promise<void> {
    try {
      this.#answer({ id, value: await Reflect.apply(this.#calls[method], undefined, args) });
    } catch (cause) {
      // The engine's own errors are plain objects. After a trap or an overflow, its memory cannot be trusted.
      const isFatal = cause instanceof Error && !(cause instanceof SamebitError);
      this.#answer(isFatal ? { fatal: errorFields(cause) } : { id, error: errorFields(cause) });
    }
  }

  /** For a thread that lives on: nothing of it then refers to this instance. */
  close(): void {
    this.#requestStop?.(undefined);
    this.#storage.close();
    globalThis.removeEventListener?.("error", this.#onUncaught);
    globalThis.removeEventListener?.("unhandledrejection", this.#onUncaught);
  }

  /** A trap in the engine's own loop has no caller to reject. The thread's other code may have errors of its own. */
  readonly #onUncaught = (event: ErrorEvent | PromiseRejectionEvent): void => {
    const cause = "reason" in event ? event.reason : event.error;
    const isOverflow = cause instanceof RangeError && cause.stack?.includes("wasm-function");
    if (cause instanceof WebAssembly.RuntimeError || isOverflow) this.#answer({ fatal: errorFields(cause) });
  };

  readonly #calls: Calls = {
    start: async (moved) => {
      this.#instance = await this.#instantiate(moved);
      this.#grammars = new GrammarEngine(moved);
      this.#images = new ImageDecoder(moved);
    },
    name: async (source, options, adapters, mmproj) => {
      const hooks = this.#hooks();
      this.#model = await this.#modelOf(source, options, hooks);
      for (const [name, adapter] of adapters)
        this.#model.addAdapter(name, await this.#modelOf(adapter, options, hooks));
      if (mmproj) this.#model.setProjector(await this.#modelOf(mmproj, options, hooks));
      this.#wantsTower = JSON.parse(options).inputs?.includes("image");
      return this.#model.entryId();
    },
    load: async () => {
      const loading = this.#instance.wasm.load(this.#model);
      this.#ended = loading.then((engine) => engine.ended()).catch(() => {});
      this.#engine = await loading;
      if (this.#wantsTower) await this.#startImages();
      return this.#startThreads(this.#engine.info());
    },
    inspect: (isCached) => this.#untilEnded(this.#model.inspect(isCached)),
    download: () => this.#untilEnded(this.#model.download()),
    stop: async () => {
      this.#requestStop?.(undefined);
      await this.#ended;
      await this.#instance?.threadsEnded?.();
    },
    loseGpu: () => this.#engine.loseGpu(),
    create: async (handle, kind, body, wantsProgress) => {
      const onProgress = (prompt: PromptProgress): void => this.#answer({ handle, prompt });
      let request: Wasm.WebCompletion;
      try {
        request = this.#engine.create(kind, body, wantsProgress ? onProgress : undefined);
      } catch (error) {
        if (!this.#grammars.isWanted && !this.#images.isWanted) throw error;
        this.#requests.set(handle, undefined);
        await (this.#images.isWanted ? this.#startImages() : this.#grammars.start());
        // It may have been closed meanwhile.
        return this.#requests.delete(handle) && this.#calls.create(handle, kind, body, wantsProgress);
      }
      this.#requests.set(handle, request);
      return request.isStream;
    },
    read: async (handle) => this.#requests.get(handle)?.read() ?? [],
    close: (handle) => {
      this.#requests.get(handle)?.free();
      this.#requests.delete(handle);
    },
    query: (path, body) => {
      try {
        return this.#engine.query(path, body);
      } catch (error) {
        if (!this.#images.isWanted) throw error;
        return this.#startImages().then(() => this.#engine.query(path, body));
      }
    },
    tokenize: (text) => Array.from(this.#engine.tokenize(text)),
    detokenize: (tokens) => this.#engine.detokenize(tokens),
    modelList: () => this.#engine.modelList(),
    counters: () => this.#engine.counters(),
    stats: () => this.#engine.stats(),
    beginAgreement: (settings) => {
      this.#agreement = new this.#instance.wasm.WebAgreement(settings);
      return this.#agreement.requests();
    },
    beginRoute: (label, device) => this.#agreement.beginRoute(label, device),
    recordReply: (reply) => this.#agreement.record(reply),
    includeReport: (label, report) => this.#agreement.include(label, report),
    finishAgreement: () => this.#agreement.finish(),
  };

  #startImages(): Promise<void> {
    return this.#images.start(this.#engine.describeTower());
  }

  /** Has `stop` wait for `work`. */
  #untilEnded<Result>(work: Promise<Result>): Promise<Result> {
    this.#ended = work.catch(() => {});
    return work;
  }

  /** What src/web/model.rs declares as `Hooks`. */
  #hooks(): object {
    const stop = new Promise((resolve) => {
      this.#requestStop = resolve;
    });
    const onProgress = (progress: Progress): void => {
      this.#answer({ progress });
      this.#storage.relay(progress);
    };
    const onEvent = async (event: EngineEvent): Promise<void> => {
      // The app hears at once, before the tokens that follow. A first load starts its threads itself.
      this.#answer({ event });
      if (event.type !== "recovered" || !this.#engine) return;
      const info = await this.#startThreads(event.info);
      if (info.threads !== event.info.threads) this.#answer({ info: { ...event.info, ...info } });
    };
    return { storage: this.#storage, grammars: this.#grammars, images: this.#images, onEvent, onProgress, stop };
  }

  async #modelOf(source: Source, options: string, hooks: object): Promise<Wasm.WebModel> {
    const found = "path" in source ? await filesAt(source.path) : source;
    const [name, files] = "name" in found ? [found.name] : [found.folder, found];
    return new this.#instance.wasm.WebModel(name, files?.names, files?.blobs ?? [], options, hooks);
  }

  /** Returns `info` with the threads that there are. */
  async #startThreads(info: WasmInfo): Promise<WasmInfo> {
    const started = await Promise.all(Array.from({ length: info.threads - 1 }, () => this.#instance.startThread?.()));
    const reason = info.reason + (started.includes(false) ? "; not all of its threads could be started" : "");
    return { ...info, reason, threads: 1 + started.filter(Boolean).length };
  }
}
