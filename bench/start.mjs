// From a stored model to the first token in a fresh Chromium, and the tab's peak memory up to then, against wllama.

import { readFile } from "node:fs/promises";
import { interleave } from "./report.mjs";
import { MODELS } from "./settings.mjs";
import { describe, withProfile, words } from "./tabs.mjs";

const PROMPT_WORDS = 8;
const CONTEXT = 1024;
const HAS_PROC = process.platform === "linux";

/**
 * The most that any renderer has had resident, in MiB. A tab's workers are threads of its renderer, and the kernel's
 * high-water mark has no gaps, as samples would.
 * @param {import("playwright-core").Browser} browser
 */
async function peakMemory(browser) {
  const { processInfo } = await (await browser.newBrowserCDPSession()).send("SystemInfo.getProcessInfo");
  let peak = 0;
  for (const { id } of processInfo.filter(({ type }) => type === "renderer")) {
    // A spare renderer may have ended since.
    const status = await readFile(`/proc/${id}/status`, "utf8").catch(() => "");
    peak = Math.max(peak, Number(/^VmHWM:\s*(\d+) kB/m.exec(status)?.[1] ?? 0) / 1024);
  }
  if (peak === 0) throw new Error("no renderer's memory could be read");
  return peak;
}

/**
 * @param {import("./tabs.mjs").Profile} profile
 * @param {import("./page.mjs").EngineName} engine
 * @param {number} threads
 */
function startOnce({ run, stored }, engine, threads) {
  return run(async ({ newTab, browser }) => {
    const body = { prompt: words(PROMPT_WORDS), max_tokens: 1, ignore_eos: true };
    const tab = await newTab();
    const reply = await tab(
      "openAndRequest",
      [engine, stored, { route: "cpu", threads, contextLength: CONTEXT }],
      body,
    );
    return { ...reply, memory: HAS_PROC ? await peakMemory(browser) : 0, engine: describe(engine, threads, reply) };
  });
}

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function start(settings, report) {
  report.section("Starting from a stored model, against wllama");
  report.note(`A prompt of ${PROMPT_WORDS} words in a context of ${CONTEXT} tokens, on the CPU.`);
  if (!HAS_PROC) report.note("Memory was not measured: it is read from Linux's /proc.");
  const measures = /** @type {const} */ ([
    { key: "ms", title: "first token, ms", atMost: 0.5 },
    { key: "memory", title: "peak memory, MiB", atMost: 1 },
  ]).filter(({ key }) => HAS_PROC || key !== "memory");
  const engines = /** @type {import("./page.mjs").EngineName[]} */ (["samebit", "wllama"]);
  for (const model of settings.models ?? [MODELS.q4_0]) {
    await report.attempt(model.title, async () =>
      withProfile(settings, await model.file(), async (profile) => {
        const rows = [];
        const used = [];
        for (const threads of settings.threads) {
          const samples = await interleave(settings.repeats ?? 3, engines, (name) => startOnce(profile, name, threads));
          const counts = new Set(
            engines.flatMap(samples).map(({ computed, generated }) => `${computed} + ${generated}`),
          );
          if (counts.size > 1) throw new Error(`the engines' token counts differ: ${[...counts].join(", ")}`);
          used.push(...new Set(engines.flatMap(samples).map(({ engine }) => engine)));
          for (const { key, title, atMost } of measures) {
            const [ours = [], other = []] = engines.map((name) => samples(name).map((sample) => sample[key]));
            rows.push({ labels: [model.title, String(threads), title], ours, other, target: { atMost } });
          }
        }
        report.note(`${used.join("; ")}.`);
        report.compare(["model", "threads", "measure", "samebit", "wllama"], rows);
      }),
    );
  }
}
