// Prefill and decode in Chromium, against wllama.

import { interleave } from "./report.mjs";
import { HYBRIDS, MODELS, modelsForBrowser, ROUNDS } from "./settings.mjs";
import { describe, timeExactly, withProfile, words } from "./tabs.mjs";

/**
 * @typedef {import("./settings.mjs").Settings} Settings
 * @typedef {import("./settings.mjs").Model} Model
 * @typedef {import("./report.mjs").Report} Report
 * @typedef {import("./tabs.mjs").Tab} Tab
 * @typedef {{ name: string, ours: Tab, peer: Tab, threads: number, kind: "cpu" | "simd128" | "gpu" }} Pair
 * @typedef {{ test: "prefill" | "decode", size: number, long: boolean, rates(tab: Tab): number[] }} Result
 */

const TWO_THREADS = { atLeast: 1.7 };

/**
 * Timings in tokens a second, of prompts with an exact number of tokens.
 * @param {number} added how many tokens the model puts before a prompt
 */
function timers(added) {
  const prompt = (/** @type {number} */ tokens) => words(tokens - added);
  return {
    /** @type {(tab: Tab, length: number) => Promise<number>} */
    async prefill(tab, length) {
      const body = { prompt: prompt(length), max_tokens: 1, cache_prompt: false };
      return (1000 * length) / (await timeExactly(tab, body, length));
    },
    /**
     * Brings the cache to `depth` untimed, then asks with one token more: every token of the reply costs one step.
     * @type {(tab: Tab, depth: number, steps: number) => Promise<number>}
     */
    async decode(tab, depth, steps) {
      await tab("request", { prompt: prompt(depth), max_tokens: 1, cache_prompt: true });
      const body = { prompt: prompt(depth + 1), max_tokens: steps, cache_prompt: true };
      return (1000 * steps) / (await timeExactly(tab, body, 1));
    },
  };
}

/**
 * Loads every engine at once, each in a tab of its own, so that their rounds can alternate.
 * @param {Settings} settings
 * @param {Model} model
 * @param {(engine: import("./page.mjs").EngineName, options: object, name: string) => Promise<Tab>} open
 * @param {boolean} gpu
 */
async function openPairs(settings, model, open, gpu) {
  /** @type {Pair[]} */
  const pairs = [];
  for (const threads of settings.threads) {
    const [ours, peer] = [await open("samebit", { threads }, "samebit"), await open("wllama", { threads }, "wllama")];
    pairs.push({ name: "CPU", kind: "cpu", threads, ours, peer });
    if (threads === 1 && model.targets.simd128) {
      const plain = await open("samebit", { threads, relaxedSimd: false }, "samebit without relaxed SIMD");
      pairs.push({ name: "CPU, simd128", kind: "simd128", threads, ours: plain, peer });
    }
  }
  if (gpu) {
    const ours = await open("samebit", { route: "gpu" }, "samebit on WebGPU");
    const peer = await open("wllama", { route: "gpu" }, "wllama on WebGPU");
    pairs.push({ name: "GPU", kind: "gpu", threads: 1, ours, peer });
  }
  return pairs;
}

/**
 * @param {Settings} settings
 * @param {number} rounds
 * @param {Tab[]} tabs
 * @returns {Promise<Result[]>}
 */
export async function measure({ prefill: size, tokens, long }, rounds, tabs) {
  // The browser optimises a wasm function only after it has run.
  const warm = { prompt: words(Math.min(size, 16)), max_tokens: Math.min(tokens, 4), ignore_eos: true };
  const replies = await interleave(1, tabs, (tab) => tab("request", warm));
  const { prefill, decode } = timers((tabs.flatMap(replies)[0]?.computed ?? 0) - Math.min(size, 16));
  const short = await interleave(rounds, tabs, async (tab) => ({
    prefill: await prefill(tab, size),
    decode: await decode(tab, size, tokens),
  }));
  /** @type {Result[]} */
  const results = /** @type {const} */ (["prefill", "decode"]).map((test) => ({
    test,
    size,
    long: false,
    rates: (tab) => short(tab).map((sample) => sample[test]),
  }));
  if (long) {
    // wllama takes minutes to get this deep, so each engine goes there once and its cache serves every round.
    const once = await interleave(1, tabs, (tab) => prefill(tab, long.prefill));
    for (const tab of tabs) await decode(tab, long.depth, 1);
    const deep = await interleave(rounds, tabs, (tab) => decode(tab, long.depth, tokens));
    results.push({ test: "prefill", size: long.prefill, long: true, rates: once });
    results.push({ test: "decode", size: long.depth, long: true, rates: deep });
  }
  return results;
}

/**
 * @param {Model} model
 * @param {Pair} pair
 * @param {Result} result
 */
function target({ targets }, { kind }, { test, long }) {
  const ratio = { cpu: targets[test], simd128: test === "decode" ? targets.simd128 : undefined, gpu: undefined }[kind];
  return ratio === undefined ? undefined : { atLeast: long ? ratio / 2 : ratio };
}

/** @param {Result} result */
export const title = ({ test, size }) => (test === "decode" ? `decode at ${size}` : `prefill ${size}`);

/** @param {Settings} settings */
export const contextFor = ({ long, prefill, tokens }) => Math.max(1024, (long?.depth ?? prefill) + tokens + 64);

/**
 * @param {Report} report
 * @param {Model} model
 * @param {Pair[]} pairs
 * @param {Result[]} results
 */
function print(report, model, pairs, results) {
  report.compare(
    ["model", "route", "threads", "test", "samebit, tokens/s", "wllama"],
    pairs.flatMap((pair) =>
      results.map((result) => ({
        labels: [model.title, pair.name, String(pair.threads), title(result)],
        ours: result.rates(pair.ours),
        other: result.rates(pair.peer),
        target: target(model, pair, result),
      })),
    ),
  );
  const [one, two] = [1, 2].map((threads) => pairs.find((pair) => pair.kind === "cpu" && pair.threads === threads));
  if (!one || !two) return;
  report.compare(
    ["model", "test", "samebit on 2 threads, tokens/s", "on 1"],
    results.map((result) => ({
      labels: [model.title, title(result)],
      ours: result.rates(two.ours),
      other: result.rates(one.ours),
      target: result.test === "prefill" && !result.long ? TWO_THREADS : undefined,
    })),
  );
}

/**
 * @param {Settings} settings
 * @param {Report} report
 * @param {Model} model
 * @param {import("./tabs.mjs").Session} session
 * @param {string} stored
 */
async function compareModel(settings, report, model, { newTab, browser }, stored) {
  const adapter = await (await newTab())("adapter");
  const gpu = adapter.hardware || settings.gpu;
  const contextLength = contextFor(settings);
  const engines = [`Chromium ${browser.version()}`];
  /** @type {Parameters<typeof openPairs>[2]} */
  const open = async (engine, changes, name) => {
    const [tab, options] = [
      await newTab(),
      { route: /** @type {const} */ ("cpu"), threads: 1, contextLength, ...changes },
    ];
    engines.push(describe(name, options.threads, await tab("open", engine, stored, options)));
    // Random weights spell broken UTF-8, on which wllama's worker ends. So both engines are steered to one token.
    // A synthetic vocabulary has only one word.
    /** @type {(body: { prompt: string }) => object} */
    const steer = (body) => ({ ...body, prompt: body.prompt.replace(/\S+/g, "t"), logit_bias: { 13: 100 } });
    /** @type {(method: "request", body: { prompt: string }) => unknown} */
    const steered = (method, body) => tab(method, steer(body));
    return model.randomWeights ? /** @type {Tab} */ (steered) : tab;
  };
  const pairs = await openPairs(settings, model, open, gpu);
  if (!gpu) engines.push(`the GPU routes were not measured: the adapter (${adapter.name}) is not hardware`);
  report.note(`${model.title}. ${engines.join("; ")}.`);
  const tabs = [...new Set(pairs.flatMap(({ ours, peer }) => [ours, peer]))];
  // A round of wllama takes 20 seconds or more, so only the first model gets the full count.
  const fewer = model.randomWeights ? 1 : 3;
  const rounds = settings.repeats ?? (model === MODELS.q4_0 ? ROUNDS : fewer);
  print(report, model, pairs, await measure(settings, rounds, tabs));
}

/**
 * @param {Settings} settings
 * @param {Report} report
 */
export async function browser(settings, report) {
  report.section("In Chromium, against wllama");
  for (const model of modelsForBrowser(settings, [MODELS.q4_0, MODELS.q8_0, ...HYBRIDS])) {
    await report.attempt(model.title, async () =>
      withProfile(settings, await model.file(), ({ run, stored }) =>
        run((session) => compareModel(settings, report, model, session, stored)),
      ),
    );
  }
}
