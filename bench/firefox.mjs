// Firefox answers readbacks on a timer. How many tokens does the GPU route get out of each tick?

import { launchFirefox } from "../scripts/browsers.mjs";
import { spread } from "./report.mjs";
import { attach, serveSite, timeExactly } from "./tabs.mjs";

const READBACKS = 10;
const PROMPT = { prompt: [100] };
const WITH_TOOLS = {
  messages: [{ role: "user", content: "a" }],
  tools: [{ type: "function", function: { name: "mark" } }],
  // The random weights would otherwise spell parts of characters, each of which changes the grammar's mask. This is "g".
  logit_bias: { 70: 100 },
};
const CASES = [
  { title: "greedy", model: "tiny-q8_0.gguf", fields: PROMPT },
  { title: "penalties", model: "tiny-q8_0.gguf", fields: { ...PROMPT, repeat_penalty: 1.1, frequency_penalty: 0.2 } },
  { title: "Gemma 4's table", model: "gemma4.gguf", fields: PROMPT },
  { title: "text with tools", model: "qwen2.gguf", fields: WITH_TOOLS },
];

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./tabs.mjs").Tab} tab
 * @param {(typeof CASES)[number]} which
 */
async function measure({ tokens, repeats }, tab, { title, model, fields }) {
  const steps = 6 * tokens;
  await tab("store", `/models/${model}`, model);
  const { device } = await tab("open", "samebit", model, { route: "gpu", threads: 1, contextLength: steps + 512 });
  // This leaves the prompt cached.
  await tab("request", { ...fields, max_tokens: 4 });
  const intervals = [];
  const rates = [];
  for (let round = 0; round < (repeats ?? 3); round++) {
    intervals.push(await tab("readbackInterval", READBACKS));
    rates.push((1000 * steps) / (await timeExactly(tab, { ...fields, max_tokens: steps }, 1)));
  }
  const row = { labels: [title], ours: rates, other: intervals.map((ms) => 1000 / ms), target: { atLeast: 5 } };
  return { row, note: `${steps} tokens of ${model} on ${device}. A bare readback takes ${spread(intervals)} ms.` };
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
    const rows = [];
    for (const which of CASES) {
      const page = await browser.newPage();
      const { row, note } = await measure(settings, await attach(page, site.url), which);
      await page.close();
      report.note(note);
      rows.push(row);
    }
    report.compare(["request", "tokens/s", "readbacks/s"], rows);
  } finally {
    site.close();
    await browser.close();
  }
}
