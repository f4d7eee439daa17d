// Two threads against one: without relaxed SIMD, in this Node, and beside a process that spins.

import { spawn } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { SAMEBIT } from "../scripts/programs.mjs";
import { contextFor, measure, title } from "./browser.mjs";
import { benchSamebit, ratesOf, workload } from "./native.mjs";
import { timed } from "./page.mjs";
import { interleave } from "./report.mjs";
import { MODELS, ROUNDS } from "./settings.mjs";
import { describe, withProfile } from "./tabs.mjs";

/**
 * @typedef {import("./settings.mjs").Settings} Settings
 * @typedef {import("./report.mjs").Report} Report
 * @typedef {import("./tabs.mjs").Tab} Tab
 * @typedef {{ test: string, ours: number[], other: number[] }} Rates
 */

const IDLE_PREFILL = { atLeast: 1.6 };
const BUSY = { atLeast: 0.9 };

/**
 * @template Result
 * @param {() => Promise<Result>} work
 */
async function besideASpinner(work) {
  const spinner = spawn(process.execPath, ["--eval", "for (;;);"], { stdio: "ignore" });
  try {
    return await work();
  } finally {
    spinner.kill();
  }
}

/** @type {(settings: Settings, two: Tab, one: Tab) => Promise<Rates[]>} */
async function compare(settings, two, one) {
  const results = await measure(settings, settings.repeats ?? ROUNDS, [two, one]);
  return results.map((result) => ({ test: title(result), ours: result.rates(two), other: result.rates(one) }));
}

/** @type {(settings: Settings, report: Report, file: string, relaxedSimd: boolean) => Promise<Rates[]>} */
function inChromium(settings, report, file, relaxedSimd) {
  return withProfile(settings, file, ({ run, stored }) =>
    run(async ({ newTab }) => {
      const open = async (/** @type {number} */ threads) => {
        const tab = await newTab();
        const options = { route: /** @type {const} */ ("cpu"), contextLength: contextFor(settings) };
        const info = await tab("open", "samebit", stored, { ...options, threads, relaxedSimd });
        report.note(`${describe("In Chromium", threads, info)}.`);
        return tab;
      };
      return compare(settings, await open(2), await open(1));
    }),
  );
}

/** @type {(settings: Settings, report: Report, file: string) => Promise<Rates[]>} */
async function inNode(settings, report, file) {
  /** @type {typeof import("../pkg/dist/index.js")} */
  const { load } = await import(pathToFileURL(join(settings.package, "index.js")).href);
  const options = { contextLength: contextFor(settings), speculate: false, relaxedSimd: false };
  const two = await load(file, { ...options, threads: 2 });
  const one = await load(file, { ...options, threads: 1 });
  report.note(`${describe(`In Node ${process.versions.node}`, 2, two.info)}.`);
  const asTab = (/** @type {typeof one} */ { completions }) =>
    /** @type {Tab} */ (
      (/** @type {string} */ _, /** @type {any} */ body) => timed((all) => completions.create(all), body)
    );
  try {
    return await compare(settings, asTab(two), asTab(one));
  } finally {
    await Promise.all([two.dispose(), one.dispose()]);
  }
}

/** @type {(settings: Settings, file: string) => Promise<Rates[]>} */
async function natively(settings, file) {
  const { sizes, tests } = workload(settings);
  const samples = await interleave(settings.repeats ?? ROUNDS, [2, 1], (threads) =>
    benchSamebit(SAMEBIT, file, { route: "cpu", threads }, sizes),
  );
  return tests.map((test) => ({ test, ours: ratesOf(samples(2), test), other: ratesOf(samples(1), test) }));
}

/**
 * @param {Settings} settings
 * @param {Report} report
 */
export async function threads(settings, report) {
  report.section(`Two threads against one, ${MODELS.q4_0.title}`);
  const file = await MODELS.q4_0.file();
  const idle = {
    "Chromium, no relaxed SIMD": await inChromium(settings, report, file, false),
    "Node, no relaxed SIMD": await inNode(settings, report, file),
  };
  const busy = await besideASpinner(async () => ({
    "Chromium, beside a spinning process": await inChromium(settings, report, file, true),
    "Native, beside a spinning process": await natively(settings, file),
  }));
  const rows = Object.entries({ ...idle, ...busy }).flatMap(([where, results]) =>
    results.map(({ test, ours, other }) => {
      const ofIdle = test.startsWith("prefill") ? IDLE_PREFILL : undefined;
      return { labels: [where, test], ours, other, target: where in busy ? BUSY : ofIdle };
    }),
  );
  report.compare(["where", "test", "2 threads, tokens/s", "1 thread"], rows);
}
