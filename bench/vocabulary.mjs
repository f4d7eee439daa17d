// A Unigram vocabulary of 250,000 in Chromium: how soon it is ready, against Transformers.js, and how its cost grows.

import { launchChromium } from "../scripts/browsers.mjs";
import { interleave } from "./report.mjs";
import { ROUNDS } from "./settings.mjs";
import { attach, serveSite, words } from "./tabs.mjs";

/** @typedef {import("./tabs.mjs").Caller<typeof import("./embed-page.mjs")>} Tab */

const MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
const SHORT = 250_000;
const LONG = 1_000_000;
const TEXTS = { prose: words(1000), "one word": "abc" };

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function vocabulary(settings, report) {
  report.section("XLM-RoBERTa's vocabulary in Chromium");
  const rounds = settings.repeats ?? ROUNDS;
  const site = await serveSite(settings.package);
  const browser = await launchChromium({ webgpu: false });
  /** @type {<Result>(work: (tab: Tab) => Promise<Result>) => Promise<Result>} */
  const inFreshTab = async (work) => {
    const page = await browser.newPage();
    return work(await attach(page, site.url, "embed-page")).finally(() => page.close());
  };
  try {
    const engines = /** @type {const} */ (["timeOurVocabulary", "timeTheirVocabulary"]);
    const ready = await interleave(rounds, [...engines], (name) => inFreshTab((tab) => tab(name, MODEL)));
    const row = {
      labels: ["from the request to a ready tokenizer"],
      ours: ready(engines[0]),
      other: ready(engines[1]),
    };
    report.compare(["test", "samebit, ms", "Transformers.js"], [row]);

    await inFreshTab(async (tab) => {
      await tab("openTokenizer", MODEL);
      const rows = [];
      for (const [title, text] of Object.entries(TEXTS)) {
        const times = await interleave(rounds, [LONG, SHORT], (length) => tab("timeTokenizing", text, length));
        rows.push({
          labels: [title],
          ours: times(LONG),
          other: times(SHORT),
          target: { atMost: (1.25 * LONG) / SHORT },
        });
      }
      report.compare(["text", "1 MB, ms", "250 KB"], rows);
    });
  } finally {
    await browser.close();
    site.close();
  }
}
