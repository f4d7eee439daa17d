// What another device has answered, as a report, a link or a digest tells it.

import { count } from "../format.js";
import { digest } from "../same-bits/digest.js";
import type { AgreeReport, AgreeSettings, AgreeToken } from "../vendor/samebit/index.js";

/** The settings that an answer depends on. */
export type Settings = Omit<AgreeSettings, "repeat" | "cache_prompt">;

/** The model of a run. */
export interface Origin {
  model: string;
  /** What `load` was given; null for files. */
  source: string | null;
  modelDigest: string;
}

export interface ReferenceRoute {
  label: string;
  digest: string;
  fingerprint: string | null;
  /** One for each prompt. A pasted digest has none. */
  promptDigests?: string[];
  /** By prompt, then by repeat. Only a report has them. */
  answers?: AgreeToken[][][];
}

export interface Reference extends Partial<Origin> {
  kind: "report" | "link" | "digest";
  /** A bare digest has none. */
  settings?: Settings;
  routes: ReferenceRoute[];
}

/** Bounds what opening a reference puts on the page. */
export const MAX_PROMPTS = 256;

/** Drops any other field, since the settings become options of `agree`. */
export function onlySettings({ prompts, max_tokens, temperature, seed, top_logprobs, thinking }: Settings): Settings {
  return { prompts, max_tokens, temperature, seed, top_logprobs, thinking };
}

export function referenceOf(report: AgreeReport, origin: Partial<Origin>): Reference & { settings: Settings } {
  const routes = report.routes.map(({ label, system_fingerprint, answers }) => {
    const firstRun = answers.map(([first = []]) => first);
    const promptDigests = firstRun.map((answer) => digest([answer]));
    return { label, digest: digest(firstRun), fingerprint: system_fingerprint, promptDigests, answers };
  });
  return { kind: "report", ...origin, settings: onlySettings(report.settings), routes };
}

export function promptText(prompt: Settings["prompts"][number]): string {
  return typeof prompt === "string" ? prompt : JSON.stringify(prompt);
}

/** digest-text.ts reads this line back. */
export function describeSettings({ prompts, max_tokens, temperature, seed, thinking }: Settings): string {
  const sampling = temperature > 0 ? `temperature ${temperature}, seed ${seed}` : "greedy";
  const lengths = `${count(prompts.length, "prompt")}, up to ${count(max_tokens, "token")} each`;
  return `${lengths}, ${sampling}${thinking ? ", thinking" : ""}`;
}
