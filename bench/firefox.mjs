// Firefox answers readbacks on a timer. How many tokens does the GPU route get out of each tick?

import { launchFirefox } from "../scripts/browsers.mjs";
import { spread } from "./report.mjs";
import { attach, serveSite, timeExactly } from "./tabs.mjs";

const MODEL = "tiny-q8_0.gguf";
const READBACKS = 10;

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./report.mjs").Report} report
 * @param {import("./tabs.mjs").Tab} tab
 */
async function measure({ tokens, repeats }, report, tab) {
  const steps = 6 * tokens;
  await tab("store", `/models/${MODEL}`, MODEL);
  const { device } = await tab("open", "samebit", MODEL, { route: "gpu", threads: 1, contextLength: steps + 8 });
  const generate = (/** @type {number} */ count) =>
    timeExactly(tab, { prompt: [100], max_tokens: count, cache_prompt: false }, 1);
  await generate(4);
  const intervals = [];
  const rates = [];
  for (let round = 0; round < (repeats ?? 3); round++) {
    intervals.push(await tab("readbackInterval", READBACKS));
    rates.push((1000 * steps) / (await generate(steps)));
  }
  report.note(`${steps} greedy tokens of ${MODEL} on ${device}. A bare readback takes ${spread(intervals)} ms.`);
  const row = { labels: ["tokens a readback interval"], ours: rates, other: intervals.map((ms) => 1000 / ms) };
  report.compare(["measure", "tokens/s", "readbacks/s"], [{ ...row, target: { atLeast: 5 } }]);
}

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function firefox(settings, report) {
  report.section("The GPU route in Firefox");
  const browser = await launchFirefox();
  const site = await serveSite(settings.package);
  try {
    await measure(settings, report, await attach(await browser.newPage(), site.url));
  } finally {
    site.close();
    await browser.close();
  }
}
