/** `samebit/inline`: the same interface without a worker, for a service worker or a worker of the caller's own. */

import { type AgreeOptions, type AgreeReport, type AgreeResult, agreeWith } from "./agree.js";
import { cacheWith, type ModelCache } from "./cache.js";
import type { Engine } from "./engine.js";
import { inThread } from "./in-thread.js";
import { inspectWith } from "./inspect.js";
import { loadWith } from "./load.js";
import type { Inspection, LoadOptions, ModelSource } from "./options.js";

export * from "./common.js";

/** Loads a model into the calling thread, which each step then holds up. The CPU route has one thread. */
export function load(source: ModelSource, options?: LoadOptions): Promise<Engine> {
  return loadWith(inThread, source, options);
}

/** Tells from a model's headers whether it would run here, and what it would take. It stores nothing. */
export function inspect(source: ModelSource, options?: LoadOptions): Promise<Inspection> {
  return inspectWith(inThread, source, options);
}

export const cache: ModelCache = cacheWith(inThread);

/** Sends the same prompts to each engine or saved report, and compares the answers bit for bit. */
export function agree(routes: Record<string, Engine | AgreeReport>, options?: AgreeOptions): Promise<AgreeResult> {
  return agreeWith(inThread, routes, options);
}
