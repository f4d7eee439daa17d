// The total decode rate of 8 streams at once against one stream's, on the CPU route, with llama.cpp's beside it.

import { join } from "node:path";
import { SAMEBIT } from "../scripts/programs.mjs";
import { ROOT } from "../scripts/site.mjs";
import { runForJson, runForText } from "./native.mjs";
import { interleave } from "./report.mjs";
import { MODELS } from "./settings.mjs";
import { describe, requireWork, withProfile, words } from "./tabs.mjs";

/**
 * @typedef {import("./settings.mjs").Settings} Settings
 * @typedef {import("./report.mjs").Report} Report
 * @typedef {import("./report.mjs").Comparison} Comparison
 * @typedef {{ one: number, many: number }} Rates tokens a second, over all streams
 * @typedef {(settings: Settings, file: string, threads: number) => Promise<Rates>} NativeBench
 * @typedef {(settings: Settings, report: Report, file: string, threads: number) => Promise<Comparison[]>} Measure
 */

const STREAMS = 8;
const ROUNDS = 5;
const TARGETS = { native: { atLeast: 2.2 }, chromium: { atLeast: 1.8 } };
const BATCHED_BENCH = join(ROOT, ".tools/llama.cpp/llama-batched-bench");
/** Where each stream's prompt starts in the sentence of `words`. No two start with the same word, so none share a prefix. */
const FIRST_WORDS = [0, 1, 2, 3, 4, 5, 7, 8];

/**
 * Positions for one stream, with room to round them up to a whole page of the KV cache.
 * @param {Settings} settings
 */
const positionsPerStream = ({ prefill, tokens }) => prefill + tokens + 128;

/**
 * @param {string} program
 * @param {(sequences: number) => number | undefined} rateOf
 * @returns {Rates}
 */
function bothRates(program, rateOf) {
  const one = rateOf(1);
  const many = rateOf(STREAMS);
  if (!one || !many) throw new Error(`${program} did not give rates for both 1 and ${STREAMS} sequences`);
  return { one, many };
}

/** @type {NativeBench} */
async function benchSamebit({ prefill, tokens }, file, threads) {
  const device = ["--route", "cpu", "--threads", threads];
  const sizes = ["--sequences", [1, STREAMS], "--prefill", 1, "--depth", prefill, "--tokens", tokens, "--repeats", 1];
  /** @type {{ rows: { test: string, sequences?: number, median: number }[] }} */
  const { rows } = await runForJson(SAMEBIT, ["bench", file, ...device, ...sizes, "--json"]);
  const decodes = rows.filter(({ test }) => test === "decode");
  return bothRates("samebit bench", (count) => decodes.find(({ sequences }) => sequences === count)?.median);
}

/** @type {NativeBench} */
async function benchLlamaCpp(settings, file, threads) {
  const device = ["-t", threads, "-tb", threads, "-ngl", 0, "-c", STREAMS * positionsPerStream(settings)];
  const sizes = ["-npl", [1, STREAMS], "-npp", settings.prefill, "-ntg", settings.tokens];
  const output = await runForText(BATCHED_BENCH, ["-m", file, ...device, ...sizes, "--output-format", "jsonl"]);
  const lines = output.split("\n").filter((line) => line.startsWith("{"));
  /** @type {{ pl: number, speed_tg: number }[]} */
  const rows = lines.map((line) => JSON.parse(line));
  return bothRates("llama-batched-bench", (count) => rows.find(({ pl }) => pl === count)?.speed_tg);
}

/**
 * @param {string} engine
 * @param {number} threads
 * @param {Rates[]} samples
 * @returns {Comparison}
 */
function gain(engine, threads, samples) {
  const labels = [engine, String(threads)];
  return { labels, ours: samples.map(({ many }) => many), other: samples.map(({ one }) => one) };
}

/** @type {Measure} */
async function natively(settings, _report, file, threads) {
  const benches = [benchSamebit, benchLlamaCpp];
  const samples = await interleave(settings.repeats ?? ROUNDS, benches, (bench) => bench(settings, file, threads));
  return [
    { ...gain("samebit, native", threads, samples(benchSamebit)), target: TARGETS.native },
    gain("llama.cpp, native", threads, samples(benchLlamaCpp)),
  ];
}

/**
 * @param {Settings} settings
 * @param {import("./tabs.mjs").Tab} tab
 * @returns {Promise<Rates[]>}
 */
async function measureTab({ prefill, tokens, repeats }, tab) {
  /** @type {(streams: number, length: number, max_tokens: number) => object[]} */
  const bodies = (streams, length, max_tokens) =>
    FIRST_WORDS.slice(0, streams).map((first) => ({ prompt: words(length, first), max_tokens, ignore_eos: true }));
  // This caches every prompt, untimed. It also has the browser optimise the wasm, for both sizes of step.
  await tab("requestTogether", bodies(STREAMS, prefill, Math.min(tokens, 4)));
  await tab("requestTogether", bodies(1, prefill, Math.min(tokens, 4)));
  const samples = await interleave(repeats ?? ROUNDS, [1, STREAMS], async (streams) => {
    // With one token more than was cached, every token of a reply costs one row of a step.
    const { replies, ms } = await tab("requestTogether", bodies(streams, prefill + 1, tokens));
    for (const reply of replies) requireWork(reply, 1, tokens);
    return (1000 * streams * tokens) / ms;
  });
  return samples(1).map((one, round) => ({ one, many: samples(STREAMS)[round] ?? Number.NaN }));
}

/** @type {Measure} */
function inChromium(settings, report, file, threads) {
  const contextLength = positionsPerStream(settings);
  // The warm-up's answers stay cached beside the timed ones, and must not push a prompt out.
  const cacheTokens = 2 * STREAMS * contextLength;
  return withProfile(settings, file, ({ run, stored }) =>
    run(async ({ newTab }) => {
      const tab = await newTab();
      const info = await tab("open", "samebit", stored, { route: "cpu", threads, contextLength, cacheTokens });
      report.note(`In Chromium, ${describe("samebit", threads, info)}.`);
      return [{ ...gain("samebit, Chromium", threads, await measureTab(settings, tab)), target: TARGETS.chromium }];
    }),
  );
}

/**
 * @param {Settings} settings
 * @param {Report} report
 */
export async function batching(settings, report) {
  report.section(`${STREAMS} streams at once on the CPU, ${MODELS.q4_0.title}`);
  const work = `${settings.tokens} tokens after a prompt of its own of ${settings.prefill}`;
  report.note(`Each stream decodes ${work}, without speculation. A rate is the total over the streams.`);
  const file = await MODELS.q4_0.file();
  /** @type {Comparison[]} */
  const rows = [];
  for (const [where, measureIn] of Object.entries({ native: natively, Chromium: inChromium })) {
    await report.attempt(`${STREAMS} streams (${where})`, async () => {
      for (const threads of settings.threads) rows.push(...(await measureIn(settings, report, file, threads)));
    });
  }
  report.compare(["engine", "threads", `${STREAMS} streams, tokens/s`, "1 stream"], rows);
}
