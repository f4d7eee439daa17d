// A link that takes a run's model, prompts, settings and digests to another device. They are in its hash, which no server gets.

import { DIGEST } from "../same-bits/digest.js";
import { isBoolean, isNumber, isObject, isText, isWhole, listOf, objectOf, orNull } from "../shape.js";
import type { ChatMessage } from "../vendor/samebit/index.js";
import { MAX_PROMPTS, onlySettings, type Reference, type Settings } from "./reference.js";

const VERSION = 1;
/** What comes between the page's address and the run. */
const START = "#same-bits?";
/** A longer link would not survive being sent. */
const MAX_LENGTH = 16_000;

const isDigest = (value: unknown): value is string => isText(value) && DIGEST.exec(value)?.[0] === value;
const isPrompt = (value: unknown): value is string | ChatMessage[] => isText(value) || listOf(isObject)(value);
const isRun = objectOf({
  model: isText,
  source: orNull(isText),
  modelDigest: isText,
  settings: objectOf<Settings>({
    prompts: listOf(isPrompt),
    max_tokens: isWhole(1, 2 ** 24),
    temperature: isNumber,
    seed: orNull(isWhole(0, 2 ** 32 - 1)),
    top_logprobs: isWhole(0, 20),
    thinking: isBoolean,
  }),
  routes: listOf(
    objectOf({ label: isText, digest: isDigest, fingerprint: orNull(isText), promptDigests: listOf(isDigest) }),
  ),
});

/** Nothing if the run is too long for a link. */
export function linkTo({ model, source, modelDigest, settings, routes }: Reference): string | undefined {
  const digests = routes.map(({ answers: _, ...route }) => route);
  const run = JSON.stringify({ model, source, modelDigest, settings, routes: digests });
  const link = new URL(START + new URLSearchParams({ v: `${VERSION}`, run }), location.href).href;
  return link.length <= MAX_LENGTH && (settings?.prompts.length ?? 0) <= MAX_PROMPTS ? link : undefined;
}

export const hasLink = (text: string): boolean => text.includes(START);

/** Reads the last link in `text`. A copied digest has its link after its prompts, which may quote another. */
export function readLink(text: string): Reference {
  const [query = ""] = text.slice(text.lastIndexOf(START) + START.length).split(/\s/, 1);
  const fields = new URLSearchParams(query);
  const version = fields.get("v") ?? "none";
  if (version !== `${VERSION}`) throw new Error(`its format version is ${version}, and this page reads ${VERSION}`);
  let run: unknown;
  try {
    run = JSON.parse(fields.get("run") ?? "");
  } catch {
    throw new Error("it is cut short or damaged");
  }
  if (!isRun(run) || run.routes.length === 0 || run.settings.prompts.length === 0) {
    throw new Error("its settings or its digest are missing or wrong");
  }
  const { model, source, modelDigest } = run;
  const settings = onlySettings(run.settings);
  const routes = run.routes.map((route) => ({ ...route, answers: undefined }));
  return { kind: "link", model, source, modelDigest, settings, routes };
}
