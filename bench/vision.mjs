// The time from a request with an image to its first token, on the real SmolVLM: against llama.cpp, and against wllama.

import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { COMPILED_LLAMA_CPP, startLlamaServer, startSamebit, visionGguf } from "../scripts/programs.mjs";
import { ROOT } from "../scripts/site.mjs";
import { timed } from "./page.mjs";
import { interleave } from "./report.mjs";
import { withProfile } from "./tabs.mjs";

/**
 * @typedef {import("./settings.mjs").Settings} Settings
 * @typedef {Awaited<ReturnType<typeof visionGguf>>} Files
 * @typedef {() => Promise<import("./page.mjs").Timed>} Ask
 * @typedef {(settings: Settings, files: Files, threads: number) => Promise<{ ours: number[], other: number[] }>} Measure
 */

const TOKENS_PER_TILE = 64;
const QUESTION = "What does the text say?";
const PICTURE = `data:image/jpeg;base64,${readFileSync(join(ROOT, "tests/fixtures/pictures/stop.jpg"), "base64")}`;

/**
 * Seconds for each tile. llama.cpp makes two tiles of any image, so its time is halved; that also halves its text's share.
 * @param {number} rounds
 * @param {Ask} ours
 * @param {Ask} peer
 */
async function secondsPerTile(rounds, ours, peer) {
  const samples = await interleave(rounds, [ours, peer], async (ask) => {
    const { ms, computed } = await ask();
    if (computed < TOKENS_PER_TILE) throw new Error(`only ${computed} tokens were computed`);
    return ms / 1000 / Math.floor(computed / TOKENS_PER_TILE);
  });
  return { ours: samples(ours), other: samples(peer) };
}

/** @type {(server: { url: string }) => Ask} */
function asking({ url }) {
  const image = { type: "image_url", image_url: { url: PICTURE, detail: "low" } };
  const messages = [{ role: "user", content: [image, { type: "text", text: QUESTION }] }];
  const create = async (/** @type {object} */ body) =>
    (await fetch(`${url}/v1/chat/completions`, { method: "POST", body: JSON.stringify(body) })).json();
  return () => timed(create, { messages, max_tokens: 1, cache_prompt: false });
}

/** @type {Measure} */
async function natively({ repeats }, { model, mmproj }, threads) {
  const shared = ["--mmproj", mmproj, "--threads", String(threads)];
  const ours = await startSamebit([model, "--route", "cpu", "--inputs", "image", ...shared]);
  const peer = await startLlamaServer(model, { folder: COMPILED_LLAMA_CPP, args: shared });
  return secondsPerTile(repeats ?? 3, asking(ours), asking(peer)).finally(() =>
    Promise.all([ours.stop(), peer.stop()]),
  );
}

/** @type {Measure} */
function inChromium(settings, { model, mmproj }, threads) {
  return withProfile(settings, model, ({ run, stored }) =>
    run(async ({ newTab }) => {
      await (await newTab())("store", `/gguf/${basename(mmproj)}`, basename(mmproj));
      /** @type {(engine: import("./page.mjs").EngineName) => Promise<Ask>} */
      const open = async (engine) => {
        const tab = await newTab();
        await tab("open", engine, [stored, basename(mmproj)], {
          route: "cpu",
          threads,
          contextLength: 1024,
          inputs: ["image"],
        });
        return () => tab("requestAbout", engine, PICTURE, QUESTION);
      };
      // A round of wllama takes minutes.
      return secondsPerTile(settings.repeats ?? 1, await open("samebit"), await open("wllama"));
    }),
  );
}

/**
 * @param {Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function vision(settings, report) {
  report.section("To the first token about one tile of an image, SmolVLM-256M in Q8_0");
  const files = await visionGguf();
  /** @type {import("./report.mjs").Comparison[]} */
  const rows = [];
  for (const { where, measure, atMost } of [
    { where: "native, against llama.cpp", measure: natively, atMost: 1 },
    { where: "Chromium, against wllama", measure: inChromium, atMost: 0.33 },
  ]) {
    await report.attempt(`An image (${where})`, async () => {
      for (const threads of settings.threads) {
        rows.push({
          labels: [where, String(threads)],
          ...(await measure(settings, files, threads)),
          target: { atMost },
        });
      }
    });
  }
  report.compare(["where", "threads", "samebit, seconds", "the peer"], rows);
}
