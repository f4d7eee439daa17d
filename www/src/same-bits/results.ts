// What `agree` found: its table, the digests, and the ways to take them to another device.

import { digestText } from "../compare/digest-text.js";
import { linkTo } from "../compare/link.js";
import { describeSettings, type Origin, referenceOf } from "../compare/reference.js";
import { saveReport } from "../compare/report.js";
import { copyButton } from "../copy.js";
import { button, type Facts, factList, make } from "../dom.js";
import { routeName } from "../format.js";
import type { AgreePair, AgreeReport } from "../vendor/samebit/index.js";

/** Rounded down, so that 100% means all. */
const share = (value: number | null) => (value === null ? "n/a" : `${Math.floor(value * 1000 + 1e-9) / 10}%`);
/** Only a true 0 is shown as 0. */
const delta = (value: number | null) => (value === null ? "n/a" : value === 0 ? "0" : value.toPrecision(2));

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
  return make(
    "table",
    {},
    make("caption", {}, `${routeName(pair.first)} against CPU`),
    make("tbody", {}, ...rows.map(row)),
  );
}

function digestLine({ label, digest }: { label: string; digest: string }): HTMLElement {
  const badge = make("span", { class: `badge ${label}` }, routeName(label));
  return make("p", { class: "digest" }, badge, make("code", {}, digest));
}

/** `more` is what the report does not know. */
export function results(report: AgreeReport, origin: Origin, more: Facts): HTMLElement[] {
  const reference = referenceOf(report, origin);
  const facts: Facts = [
    ["Model", origin.model],
    ["Settings", describeSettings(report.settings)],
    ["Fingerprint", [...new Set(report.routes.map((route) => route.system_fingerprint))].join(", ")],
    ...report.routes.map(({ label, device }): Facts[number] => [routeName(label), `${device}`]),
    ...more,
  ];
  const link = linkTo(reference);
  const actions = [
    link ? copyButton("Copy link", () => link) : "",
    button("Save report", () => saveReport(report, origin)),
    copyButton("Copy digest", () => digestText(reference, facts, link)),
  ];
  const hint = link
    ? "To compare another device, open the link or the report there."
    : "These prompts are too long for a link. To compare another device, open the report there.";
  return [
    ...report.comparison.pairs.map((pair) => make("div", { class: "card" }, table(pair))),
    make(
      "div",
      { class: "card stack" },
      make("h3", {}, "Digest"),
      ...reference.routes.map(digestLine),
      factList(facts),
      make("p", { class: "quiet" }, hint),
      make("div", { class: "row" }, ...actions),
    ),
  ];
}
