import { type AgreeOptions, type AgreeReport, type AgreeResult, agreeWith } from "./agree.js";
import { cacheWith, type ModelCache } from "./cache.js";
import type { Engine } from "./engine.js";
import { inWorker } from "./in-worker.js";
import { inspectWith } from "./inspect.js";
import { loadWith } from "./load.js";
import type { Inspection, LoadOptions, ModelSource } from "./options.js";

export * from "./common.js";

/**
 * Loads a model into a worker of its own.
 *
 * @example
 * const engine = await load("HuggingFaceTB/SmolLM2-135M-Instruct");
 * const reply = await engine.chat.completions.create({ messages: [{ role: "user", content: "Hi" }] });
 */
export function load(source: ModelSource, options?: LoadOptions): Promise<Engine> {
  return loadWith(inWorker, source, options);
}

/** Tells from a model's headers whether it would run here, and what it would take. It stores nothing. */
export function inspect(source: ModelSource, options?: LoadOptions): Promise<Inspection> {
  return inspectWith(inWorker, source, options);
}

export const cache: ModelCache = cacheWith(inWorker);

/**
 * Sends the same prompts to each engine and compares the answers bit for bit, as `samebit agree` does. A saved report
 * may stand in for an engine; the first one supplies the settings that `options` leaves open.
 */
export function agree(routes: Record<string, Engine | AgreeReport>, options?: AgreeOptions): Promise<AgreeResult> {
  return agreeWith(inWorker, routes, options);
}
