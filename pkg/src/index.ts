import { type AgreeOptions, type AgreeReport, type AgreeResult, agreeWith } from "./agree.js";
import type { Engine } from "./engine.js";
import { inWorker } from "./in-worker.js";
import { loadWith } from "./load.js";
import type { LoadOptions, ModelSource } from "./options.js";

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

/**
 * Sends the same prompts to each engine and compares the answers bit for bit, as `samebit agree` does. A saved report
 * may stand in for an engine; the first one supplies the settings that `options` leaves open.
 */
export function agree(routes: Record<string, Engine | AgreeReport>, options?: AgreeOptions): Promise<AgreeResult> {
  return agreeWith(inWorker, routes, options);
}
