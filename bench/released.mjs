// One stream's prefill and decode on the CPU route, against the released commit.

import { join } from "node:path";
import { SAMEBIT } from "../scripts/programs.mjs";
import { contextFor, measure, title } from "./browser.mjs";
import { benchSamebit, ratesOf, workload } from "./native.mjs";
import { interleave } from "./report.mjs";
import { MODELS, modelsForBrowser, RELEASED, ROUNDS } from "./settings.mjs";
import { describe, withProfile } from "./tabs.mjs";

/**
 * @typedef {import("./settings.mjs").Settings} Settings
 * @typedef {import("./report.mjs").Report} Report
 * @typedef {{ test: string, ours: number[], other: number[] }} Rates
 * @typedef {(settings: Settings, report: Report, file: string, threads: number) => Promise<Rates[]>} Measure
 */

const RELEASED_PROGRAM = join(RELEASED, "target/release/samebit");
/** Natively, a lone request must not have become slower. */
const NO_LOSS = 0.97;

/** @type {Measure} */
async function natively(settings, report, file, threads) {
  const { sizes, tests } = workload(settings);
  const programs = [{ path: SAMEBIT }, { path: RELEASED_PROGRAM }];
  const samples = await interleave(settings.repeats ?? ROUNDS, programs, ({ path }) =>
    benchSamebit(path, file, { route: "cpu", threads }, sizes),
  );
  const [ours = [], other = []] = programs.map(samples);
  report.note(`Natively, samebit: ${ours[0]?.device}; released: ${other[0]?.device}.`);
  return tests.map((test) => ({ test, ours: ratesOf(ours, test), other: ratesOf(other, test) }));
}

/** @type {Measure} */
function inChromium(settings, report, file, threads) {
  const options = { route: /** @type {const} */ ("cpu"), threads, contextLength: contextFor(settings) };
  return withProfile(settings, file, ({ run, stored }) =>
    run(async ({ newTab }) => {
      const ours = await newTab();
      const other = await newTab();
      const engines = [
        describe("samebit", threads, await ours("open", "samebit", stored, options)),
        describe("released", threads, await other("open", "released", stored, options)),
      ];
      report.note(`In Chromium, ${engines.join("; ")}.`);
      const results = await measure(settings, settings.repeats ?? ROUNDS, [ours, other]);
      return results.map((result) => ({ test: title(result), ours: result.rates(ours), other: result.rates(other) }));
    }),
  );
}

/**
 * @param {Settings} settings
 * @param {Report} report
 */
export async function released(settings, report) {
  report.section("One stream on the CPU, against the released commit");
  /** @type {import("./report.mjs").Comparison[]} */
  const rows = [];
  // The released commit runs only the models that have gains.
  for (const model of modelsForBrowser(settings, Object.values(MODELS)).filter(({ gains }) => gains)) {
    const places = { Chromium: inChromium, ...(model === MODELS.q4_0 && { native: natively }) };
    for (const [where, measureIn] of Object.entries(places)) {
      await report.attempt(`${model.title} against the released commit (${where})`, async () => {
        for (const threads of settings.threads) {
          for (const { test, ours, other } of await measureIn(settings, report, await model.file(), threads)) {
            const gain = model.gains?.[test.startsWith("decode") ? "decode" : "prefill"];
            const target = { atLeast: where === "Chromium" && gain ? gain : NO_LOSS };
            rows.push({ labels: [model.title, where, String(threads), test], ours, other, target });
          }
        }
      });
    }
  }
  report.compare(["model", "where", "threads", "test", "samebit, tokens/s", "released"], rows);
}
