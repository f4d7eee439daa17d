// MiniLM in Chromium, against Transformers.js.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { launchChromium } from "../scripts/browsers.mjs";
import { ROOT } from "../scripts/site.mjs";
import { interleave } from "./report.mjs";
import { ROUNDS } from "./settings.mjs";
import { attach, describe, serveSite, words } from "./tabs.mjs";

/** @typedef {import("./tabs.mjs").Caller<typeof import("./embed-page.mjs")>} Tab */

const TARGET = { atLeast: 1.2 };
const PAIRS = /** @type {const} */ ([
  { quantize: "q8_0", dtype: "fp32" },
  { quantize: "int8", dtype: "q8" },
]);

/**
 * Texts of one length, so that the peer pads nothing. The model adds two tokens to each.
 * @param {number} count
 * @param {number} tokens
 */
const workload = (count, tokens) => ({
  title: `${count} of ${tokens} tokens`,
  texts: Array.from({ length: count }, (_, index) => words(tokens - 2, index)),
});
const WORKLOADS = [workload(32, 14), workload(8, 120)];

/**
 * The lowest cosine with sentence-transformers' vectors, on the tests' 50 texts. Both sides have length 1.
 * @param {Tab} tab
 */
async function worstCosine(tab) {
  /** @type {{ text: string, vector: string }[]} */
  const cases = JSON.parse(await readFile(join(ROOT, "tests/fixtures/embeddings-minilm.json"), "utf8")).texts;
  const texts = cases.map(({ text }) => text);
  const found = await tab("vectors", texts);
  const cosines = cases.map(({ vector }, index) => {
    const expected = Buffer.from(vector, "base64");
    return (found[index] ?? []).reduce((sum, value, at) => sum + value * expected.readFloatLE(4 * at), 0);
  });
  return Math.min(...cosines);
}

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function embeddings(settings, report) {
  report.section("all-MiniLM-L6-v2 in Chromium, against Transformers.js");
  const site = await serveSite(settings.package);
  /** @type {import("./report.mjs").Comparison[]} */
  const rows = [];
  /** @type {import("./report.mjs").Comparison[]} */
  const errors = [];
  try {
    for (const { quantize, dtype } of PAIRS) {
      for (const threads of settings.threads) {
        const browser = await launchChromium({ webgpu: false });
        try {
          /** @type {Tab} */
          const ours = await attach(await browser.newPage(), site.url, "embed-page");
          /** @type {Tab} */
          const peer = await attach(await browser.newPage(), site.url, "embed-page");
          const ourInfo = describe(`samebit at ${quantize}`, threads, await ours("openSamebit", quantize, threads));
          const peerInfo = describe(`the peer at ${dtype}`, threads, await peer("openTransformers", dtype, threads));
          report.note(`${ourInfo}; ${peerInfo}.`);
          for (const { title, texts } of WORKLOADS) {
            const time = (/** @type {Tab} */ tab) => tab("rate", texts);
            // The browser optimises a wasm function only after it has run.
            await interleave(3, [ours, peer], time);
            const samples = await interleave(settings.repeats ?? ROUNDS, [ours, peer], time);
            const labels = [quantize, dtype, String(threads), title];
            rows.push({ labels, ours: samples(ours), other: samples(peer), target: TARGET });
          }
          if (dtype === "q8" && threads === settings.threads[0]) {
            const [our, other] = [1 - (await worstCosine(ours)), 1 - (await worstCosine(peer))];
            errors.push({ labels: [quantize, dtype], ours: [our], other: [other], target: { atMost: 1 } });
          }
        } finally {
          await browser.close();
        }
      }
    }
  } finally {
    site.close();
  }
  report.compare(["quantize", "the peer's dtype", "threads", "texts", "samebit, texts/s", "Transformers.js"], rows);
  report.compare(["quantize", "the peer's dtype", "samebit, 1 - worst cosine", "Transformers.js"], errors);
}
