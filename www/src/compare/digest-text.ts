// The text that Copy digest gives: a line for each fact. It ends with the run's link, if there is one.

import type { Facts } from "../dom.js";
import { DIGEST } from "../same-bits/digest.js";
import { promptText, type Reference, type Settings } from "./reference.js";

/** The line that `describeSettings` writes. */
const SETTINGS =
  /^([\d,]+) prompts?, up to ([\d,]+) tokens? each, (?:greedy|temperature ([\d.e-]+), seed (\d+))(, thinking)?$/;

export function digestText({ routes, settings }: Reference, facts: Facts, link: string | undefined): string {
  const lines = [
    ...routes.map(({ label, digest }) => [`Digest (${label})`, digest]),
    ...facts,
    ...(settings?.prompts ?? []).map((prompt) => ["Prompt", promptText(prompt)]),
    ...(link ? [["Link", link]] : []),
  ];
  return lines.map((line) => line.join(": ")).join("\n");
}

function settingsOf(line: string, prompts: string[]): Settings {
  const [, promptCount, tokens, temperature, seed, thinking] = SETTINGS.exec(line) ?? [];
  const whole = (digits = "") => Number(digits.replaceAll(",", ""));
  if (!tokens) throw new Error("its line of settings is damaged");
  if (whole(promptCount) !== prompts.length) throw new Error(`it has ${prompts.length} of its ${promptCount} prompts`);
  return {
    prompts,
    max_tokens: whole(tokens),
    temperature: Number(temperature ?? 0),
    seed: seed ? Number(seed) : null,
    top_logprobs: 5,
    thinking: Boolean(thinking),
  };
}

/** Reads such a text without its link, or a digest alone. */
export function readDigestText(text: string): Reference {
  const lines = text.split(/[\r\n]+/).map((line) => line.trim());
  const valuesOf = (name: string) =>
    lines.flatMap((line) => (line.startsWith(`${name}: `) ? line.slice(name.length + 2) : []));
  const [model] = valuesOf("Model");
  const [settings] = valuesOf("Settings");
  const [fingerprint = null] = valuesOf("Fingerprint");
  const routes = lines.flatMap((line) => {
    const digest = line.startsWith("Prompt: ") ? undefined : DIGEST.exec(line)?.[0].toLowerCase();
    return digest ? { label: /^Digest \((.+)\):/.exec(line)?.[1] ?? "pasted", digest, fingerprint } : [];
  });
  if (routes.length === 0) throw new Error("it has no digest, which looks like 0123-4567-89ab-cdef");
  // A model from files has only a name, and the others a path, a URL or the hub's name.
  const source = model?.includes("/") ? model : null;
  return {
    kind: "digest",
    model,
    source,
    settings: settings ? settingsOf(settings, valuesOf("Prompt")) : undefined,
    routes,
  };
}
