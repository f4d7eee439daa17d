// What a greedy step gains from the argmax, against reading back 262,147 logits and running the sampler's whole chain.

import { fullSizeGguf, SAMEBIT } from "../scripts/programs.mjs";
import { runForJson } from "./native.mjs";
import { interleave, spread } from "./report.mjs";
import { timeExactly, withProfile } from "./tabs.mjs";

/** @typedef {import("./settings.mjs").Settings} Settings */

const ROUTES = /** @type {const} */ (["cpu", "gpu"]);
const CHAIN = { temperature: 0.8, top_k: 40, top_p: 0.95, min_p: 0.05, seed: 1 };

/**
 * @param {string[]} labels
 * @param {number[]} ours
 * @param {number[]} other
 * @returns {import("./report.mjs").Comparison}
 */
function withGain(labels, ours, other) {
  return { labels, ours, other, extra: [spread(ours.map((ms, round) => (other[round] ?? Number.NaN) - ms))] };
}

/**
 * @param {Settings} settings
 * @param {"cpu" | "gpu"} route
 */
async function natively(settings, route) {
  const args = ["bench", "--synthetic", "qwen3-0.6b", "--picks", "--route", route, "--json"];
  const results = (await interleave(settings.repeats ?? 3, [route], () => runForJson(SAMEBIT, args)))(route);
  const column = (/** @type {string} */ key) => results.map(({ picks }) => picks[key]);
  const labels = [`native ${route.toUpperCase()}`, results[0].device, "the pick alone"];
  return withGain(labels, column("argmaxMs"), column("readBackAndSampleMs"));
}

/**
 * @param {Settings} settings
 * @param {"cpu" | "gpu"} route
 * @param {import("./tabs.mjs").Session} session
 * @param {string} stored
 */
async function inChromium({ tokens: wanted, repeats }, route, { newTab }, stored) {
  // A software adapter takes seconds over so wide a head.
  const tokens = route === "gpu" ? Math.min(wanted, 3) : wanted;
  const options = { route, threads: 1, contextLength: tokens + 64 };
  const [greedy, sampled] = [await newTab(), await newTab()];
  const { device } = await greedy("open", "samebit", stored, options);
  await sampled("open", "samebit", stored, { ...options, sampler: "cpu" });
  const step = async (/** @type {import("./tabs.mjs").Tab} */ tab) => {
    const body = { prompt: [100], max_tokens: tokens, cache_prompt: false, ...(tab === sampled && CHAIN) };
    return (await timeExactly(tab, body, 1)) / tokens;
  };
  await interleave(1, [greedy, sampled], step);
  const samples = await interleave(repeats ?? 3, [greedy, sampled], step);
  const labels = [`Chromium ${route.toUpperCase()}`, device, "a whole step of a tiny model"];
  return withGain(labels, samples(greedy), samples(sampled));
}

/**
 * @param {Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function picks(settings, report) {
  report.section("The argmax against the full sampler, on 262,147 entries");
  /** @type {import("./report.mjs").Comparison[]} */
  const rows = [];
  /** @type {(what: string, measure: () => Promise<import("./report.mjs").Comparison>) => Promise<void>} */
  const add = (what, measure) => report.attempt(what, async () => void rows.push(await measure()));
  for (const route of ROUTES) await add(`The native ${route} route`, () => natively(settings, route));
  await withProfile(settings, await fullSizeGguf("wide-head"), async ({ run, stored }) => {
    for (const route of ROUTES)
      await add(`Chromium's ${route} route`, () => run((session) => inChromium(settings, route, session, stored)));
  });
  report.compare(["route", "device", "timed", "argmax, ms", "read back and sample, ms", "gain a step, ms"], rows);
}
