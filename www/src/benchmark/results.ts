// The measurements as charts, and as Markdown.

import { bar, type Facts, make } from "../dom.js";
import { count, device, figure, rate } from "../format.js";
import type { Measurement } from "./measure.js";

/** A browser's clock may tick once a millisecond. A tiny model can finish between two ticks, and then has no speed. */
const speedText = (perSecond: number): string => (perSecond > 0 ? rate(perSecond) : "n/a");

/** A table, so that a screen reader gets the figures. Each has its own scale, since prefill is many times faster. */
function chart(title: string, phase: "prefill" | "decode", measurements: Measurement[]): HTMLElement {
  const fastest = Math.max(...measurements.map((measurement) => measurement[phase]));
  const row = ({ info: { route }, [phase]: speed }: Measurement) =>
    make(
      "tr",
      { class: route },
      make("th", { scope: "row" }, route.toUpperCase()),
      make("td", {}, make("div", {}, bar(speed / fastest || 0), make("b", {}, speedText(speed)))),
    );
  const caption = make("caption", {}, title, make("span", { class: "quiet" }, " tokens a second"));
  const table = make("table", { class: "chart" }, caption, make("tbody", {}, ...measurements.map(row)));
  return make("div", { class: "card" }, table);
}

export function charts(measurements: Measurement[]): HTMLElement[] {
  if (measurements.length === 0) return [];
  return [chart("Prefill", "prefill", measurements), chart("Decode", "decode", measurements)];
}

function workloadOf({ workload: { promptTokens, answerTokens, runs } }: Measurement): string {
  return `${count(promptTokens, "token")} of prompt, ${figure(answerTokens)} of answer, median of ${count(runs, "run")}`;
}

export function markdown(title: string, measurements: Measurement[], facts: Facts): string {
  const row = (...cells: string[]) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  const table = [
    row("Route", "Device", "Prefill, tokens/s", "Decode, tokens/s", "Exact", "Fingerprint"),
    "|---|---|--:|--:|---|---|",
    ...measurements.map(({ info, prefill, decode }) =>
      row(
        info.route.toUpperCase(),
        device(info),
        speedText(prefill),
        speedText(decode),
        info.exact ? "yes" : "no",
        info.systemFingerprint,
      ),
    ),
    "",
  ];
  const reasons: Facts = measurements.map(({ info }) => [`${info.route.toUpperCase()} route`, info.reason]);
  const workloads: Facts = Array.from(new Set(measurements.map(workloadOf)), (workload) => ["Workload", workload]);
  const list = [...workloads, ...facts, ...reasons].map(([name, value]) => `- **${name}:** ${value}`);
  return [`### ${title}`, "", ...(measurements.length > 0 ? table : []), ...list, ""].join("\n");
}
