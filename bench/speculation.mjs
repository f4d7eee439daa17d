// Decode with prompt lookup against without, on Chromium's CPU route.

import { interleave } from "./report.mjs";
import { MODELS, ROUNDS } from "./settings.mjs";
import { describe, withProfile } from "./tabs.mjs";

/** @typedef {import("./tabs.mjs").Tab} Tab */

const PARAGRAPH = `The lighthouse on the northern cape was built in 1871, after three ships had run onto the reef in a \
single winter. Its first keeper was a retired pilot who kept bees behind the oil store and wrote down the weather four \
times a day. Supplies came by boat on the first Monday of each month, unless the sea was too rough for a landing. The \
lamp burned paraffin until 1938, when a cable was laid from the mainland. Today the tower is run by a computer, the \
cottage is let to birdwatchers, and the old logbooks can be read in the library of the nearest town.`;

/** Each task bounds the share of its answer that repeats earlier text, or it would not measure what it is named for. */
const TASKS = [
  {
    title: "copying",
    content: `Repeat this text exactly:\n\n${PARAGRAPH}`,
    atLeast: 1.4,
    repeated: { min: 0.7, max: 1 },
  },
  {
    title: "free prose",
    content: "Tell me a story about a fox who wants to see the sea.",
    atLeast: 0.97,
    repeated: { min: 0, max: 0.2 },
  },
];

/**
 * The share of the answer's runs of three words that the prompt or the answer has had before.
 * @param {string} prompt
 * @param {string} answer
 */
function repeatedShare(prompt, answer) {
  const runs = (/** @type {string} */ text) => {
    const words = text.split(/\s+/);
    return words.slice(2).map((_, index) => words.slice(index, index + 3).join(" "));
  };
  const [before, own] = [runs(prompt), runs(answer)];
  return own.filter((run, index) => before.includes(run) || own.indexOf(run) < index).length / own.length;
}

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {(typeof TASKS)[number]} task
 * @param {Tab} on
 * @param {Tab} off
 */
async function measure({ tokens, repeats }, { title, content, atLeast, repeated }, on, off) {
  const ask = (/** @type {Tab} */ tab) =>
    tab("request", { messages: [{ role: "user", content }], max_tokens: 4 * tokens });
  // This also warms both engines up, and leaves the prompt in their caches.
  const [{ text, generated }, second] = [await ask(off), await ask(on)];
  const samples = await interleave(repeats ?? ROUNDS, [on, off], ask);
  if ([second, ...samples(on), ...samples(off)].some((reply) => reply.text !== text))
    throw new Error(`speculation changed the answer for ${title}`);
  const share = repeatedShare(content, text);
  const percent = `${(100 * share).toFixed(0)}%`;
  if (share < repeated.min || share > repeated.max) throw new Error(`${percent} of ${title} is repeated: ${text}`);
  const rates = (/** @type {Tab} */ tab) => samples(tab).map(({ ownRate }) => ownRate);
  return { labels: [title, String(generated), percent], ours: rates(on), other: rates(off), target: { atLeast } };
}

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function speculation(settings, report) {
  report.section(`Speculation in Chromium, ${MODELS.q4_0.title}`);
  /** @type {import("./report.mjs").Comparison[]} */
  const rows = [];
  await withProfile(settings, await MODELS.q4_0.file(), async ({ run, stored }) => {
    for (const threads of settings.threads) {
      await run(async ({ newTab }) => {
        const [on, off] = [await newTab(), await newTab()];
        const options = { route: /** @type {const} */ ("cpu"), threads, contextLength: 512 + 4 * settings.tokens };
        const info = await on("open", "samebit", stored, { ...options, speculate: true });
        await off("open", "samebit", stored, { ...options, speculate: false });
        report.note(`${describe("samebit", threads, info)}.`);
        for (const task of TASKS) {
          const row = await measure(settings, task, on, off);
          rows.push({ ...row, labels: [String(threads), ...row.labels] });
        }
      });
    }
  });
  report.compare(["threads", "task", "tokens", "repeated", "with, tokens/s", "without"], rows);
}
