// What `agree` found: the verdict, its table, and the digests.

import { copyButton } from "../copy.js";
import { button, type Facts, factList, make } from "../dom.js";
import { count, sentence } from "../format.js";
import type { AgreePair, AgreeReport } from "../vendor/samebit/index.js";
import { digest } from "./digest.js";

/** Rounded down, so that 100% means all. */
const share = (value: number | null) => (value === null ? "n/a" : `${Math.floor(value * 1000 + 1e-9) / 10}%`);
/** Only a true 0 is shown as 0. */
const delta = (value: number | null) => (value === null ? "n/a" : value === 0 ? "0" : value.toPrecision(2));

export function verdict({ comparison: { agreed, failures, pairs } }: AgreeReport): [kind: string, text: string] {
  const [pair] = pairs;
  if (!pair) return ["", "Only the CPU ran. Compare its digest with another device's."];
  if (agreed) return ["agreed", `Same bits. The GPU and the CPU agree on every token, ${pair.aligned} in all.`];
  return ["differed", `The routes differ. ${failures.map(sentence).join(" ")} Please save the report and send it in.`];
}

function table(pair: AgreePair): HTMLElement {
  const partings = pair.first_divergence.flatMap((at, prompt) =>
    at === null ? [] : [`prompt ${prompt + 1}, token ${at + 1}`],
  );
  const rows: Facts = [
    ["Token match", share(pair.token_match)],
    ["Common tokens", `${pair.common_tokens}`],
    ["Logprobs with equal bits", share(pair.exact_bit)],
    ["Max |Δlogp|", delta(pair.max_delta)],
    ["Mean |Δlogp|", delta(pair.mean_delta)],
    ["Mean KL", delta(pair.mean_kl)],
    ["Equal alternatives", pair.alternatives_equal ? "yes" : "no"],
    ["First divergence", partings.join("; ") || "none"],
  ];
  const row = ([name, value]: Facts[number]) =>
    make("tr", {}, make("th", { scope: "row" }, name), make("td", {}, value));
  return make("table", {}, make("caption", {}, "GPU against CPU"), make("tbody", {}, ...rows.map(row)));
}

function save(report: AgreeReport): void {
  const href = URL.createObjectURL(new Blob([JSON.stringify(report)], { type: "application/json" }));
  make("a", { href, download: "samebit-agree.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `more` is what the report does not know. */
export function results(report: AgreeReport, model: string, more: Facts): HTMLElement[] {
  const { prompts, max_tokens, temperature, seed } = report.settings;
  const digests: Facts = report.routes.map(({ label, answers }) => [label, digest(answers.flat())]);
  const sampling = temperature > 0 ? `temperature ${temperature}, seed ${seed}` : "greedy";
  const facts: Facts = [
    ["Model", model],
    ["Settings", `${count(prompts.length, "prompt")}, up to ${count(max_tokens, "token")} each, ${sampling}`],
    ["Fingerprint", [...new Set(report.routes.map((route) => route.system_fingerprint))].join(", ")],
    ...more,
  ];
  const text = [...digests.map(([route, value]) => [`Digest (${route})`, value]), ...facts]
    .concat(prompts.map((prompt) => ["Prompt", `${prompt}`]))
    .map((fact) => fact.join(": "))
    .join("\n");
  const line = ([route, value]: Facts[number]) =>
    make(
      "p",
      { class: "digest" },
      make("span", { class: `badge ${route}` }, route.toUpperCase()),
      make("code", {}, value),
    );
  const actions = [button("Save report", () => save(report)), copyButton("Copy digest", () => text)];
  return [
    ...report.comparison.pairs.map((pair) => make("div", { class: "card" }, table(pair))),
    make(
      "div",
      { class: "card stack" },
      make("h3", {}, "Digest"),
      ...digests.map(line),
      make("p", { class: "quiet" }, "Another device should show the same for this model and these settings."),
      factList(facts),
      make("div", { class: "row" }, ...actions),
    ),
  ];
}
