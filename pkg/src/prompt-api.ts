/** `samebit/prompt-api`: the browsers' `LanguageModel`, on any model and in any browser. docs/prompt-api.md describes it. */

import type { Engine } from "./engine.js";
import { cache, inspect, load } from "./index.js";
import type { LoadOptions, ModelSource, Progress } from "./options.js";
import { toDomError } from "./prompt-api/errors.js";
import { Monitor } from "./prompt-api/monitor.js";
import { Session } from "./prompt-api/session.js";
import { expectsImages, PARAMS, settingsOf, whyUnsupported } from "./prompt-api/settings.js";
import type { Availability, CoreOptions, CreateOptions, Params } from "./prompt-api/types.js";

export type * from "./prompt-api/types.js";
export type { Session };

/** The static side of the browsers' `LanguageModel`. `instanceof` works with it. */
export type LanguageModelClass = (abstract new () => Session) & {
  availability(options?: CoreOptions): Promise<Availability>;
  create(options?: CreateOptions): Promise<Session>;
  params(): Promise<Params>;
};

/**
 * Nothing is fetched before `availability` or `create` is called. All sessions use one engine, which is freed with the last.
 *
 * @example
 * globalThis.LanguageModel ??= createLanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct");
 */
export function createLanguageModel(source: ModelSource, loadOptions: LoadOptions = {}): LanguageModelClass {
  let downloads = 0;
  let { remote } = loadOptions;
  let hasBegun = false;
  // `remote` sets this default, and the engine has to be the same one without it.
  const sharing = { ...(remote && { requireExact: true }), ...loadOptions, shared: true };

  /** Sessions may be short, so the download has a hold of its own. After it, no session asks the server. */
  async function keepDownloading(): Promise<void> {
    const engine = await load(source, { ...sharing, remote: undefined, onEvent() {}, onProgress() {} });
    remote = undefined;
    await engine.dispose();
  }

  /** A session counts as one load of a shared engine. */
  function open(signal: AbortSignal | undefined, monitor?: Monitor): Promise<Engine> {
    // The sessions' own loads tell the app of a failure.
    if (remote && !hasBegun) keepDownloading().catch(() => {});
    hasBegun = true;
    const onProgress = (progress: Progress): void => {
      monitor?.advance(progress);
      loadOptions.onProgress?.(progress);
    };
    return load(source, { ...sharing, remote, signal: signal ?? loadOptions.signal, onProgress });
  }

  async function availability(options: CoreOptions = {}): Promise<Availability> {
    if (whyUnsupported(options)) return "unavailable";
    if (loadOptions.remote) return "available";
    if (downloads > 0) return (await cache.has(source, loadOptions)) ? "available" : "downloading";
    const inputs = expectsImages(options) ? (["image"] as const) : loadOptions.inputs;
    const { runs, kind, downloadBytes, cachedBytes } = await inspect(source, { ...loadOptions, inputs });
    if (!runs || kind !== "chat") return "unavailable";
    return cachedBytes === downloadBytes ? "available" : "downloadable";
  }

  async function create(options: CreateOptions = {}): Promise<Session> {
    const { signal } = options;
    signal?.throwIfAborted();
    const settings = settingsOf(options, loadOptions.defaults);
    const monitor = new Monitor();
    options.monitor?.(monitor);
    downloads++;
    const engine = await open(signal, monitor)
      .catch((cause) => Promise.reject(toDomError(cause, signal)))
      .finally(() => downloads--);
    monitor.finish();
    if (settings.takesImages && engine.info.answeredBy !== "nobody" && !engine.info.inputs?.includes("image")) {
      await engine.dispose();
      throw new DOMException(`${engine.info.model} takes no images`, "NotSupportedError");
    }
    return Session.start({ engine, open, settings }, options);
  }

  const statics = { availability, create, params: async () => ({ ...PARAMS }) };
  function LanguageModel(): never {
    throw new TypeError("LanguageModel has no constructor; use LanguageModel.create()");
  }
  LanguageModel.prototype = Session.prototype;
  return Object.assign(LanguageModel, statics) as unknown as LanguageModelClass;
}
