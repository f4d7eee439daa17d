/** `samebit/inline`: the same interface without a worker, for a service worker or a worker of the caller's own. */

import { type AgreeOptions, type AgreeReport, type AgreeResult, agreeWith } from "./agree.js";
import type { Engine } from "./engine.js";
import { inThread } from "./in-thread.js";
import { loadWith } from "./load.js";
import type { LoadOptions, ModelSource } from "./options.js";

export * from "./common.js";

/** Loads a model into the calling thread, which each step then holds up. The CPU route has one thread. */
export function load(source: ModelSource, options?: LoadOptions): Promise<Engine> {
  return loadWith(inThread, source, options);
}

/** Sends the same prompts to each engine or saved report, and compares the answers bit for bit. */
export function agree(routes: Record<string, Engine | AgreeReport>, options?: AgreeOptions): Promise<AgreeResult> {
  return agreeWith(inThread, routes, options);
}
