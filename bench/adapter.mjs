// What a LoRA adapter of rank 16 on every matrix costs of decode, natively and in Node's wasm.

import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { REAL_MODEL, startSamebit, trainedAdapter } from "../scripts/programs.mjs";
import { MODELS } from "../scripts/site.mjs";
import { interleave } from "./report.mjs";
import { ROUNDS } from "./settings.mjs";
import { words } from "./tabs.mjs";

/**
 * @typedef {import("./settings.mjs").Settings} Settings
 * @typedef {{ create(body: any): Promise<any>, stop(): Promise<unknown> }} Engine
 * @typedef {(settings: Settings, threads: number, adapter?: string) => Promise<Engine>} Open
 */

const BASE = join(MODELS, REAL_MODEL);
const TARGET = { atLeast: 0.85 };

/** @type {Open} */
async function natively(_, threads, adapter) {
  const flags = ["--route", "cpu", "--threads", String(threads), "--no-speculate"];
  const { url, stop } = await startSamebit([BASE, ...flags, ...(adapter ? ["--adapters", `a=${adapter}`] : [])]);
  /** @type {Engine["create"]} */
  const create = async (body) =>
    (await fetch(`${url}/v1/completions`, { method: "POST", body: JSON.stringify(body) })).json();
  return { create, stop };
}

/** @type {Open} */
async function inNode(settings, threads, adapter) {
  /** @type {typeof import("../pkg/dist/index.js")} */
  const { load } = await import(pathToFileURL(join(settings.package, "index.js")).href);
  const engine = await load(BASE, { threads, speculate: false, adapters: adapter ? { a: adapter } : {} });
  return { create: (body) => engine.completions.create(body), stop: () => engine.dispose() };
}

/**
 * @param {Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function adapter(settings, report) {
  report.section("Decode with an adapter of rank 16, SmolLM2-135M at the default quantize");
  const source = await trainedAdapter();
  const body = { model: "a", prompt: words(settings.prefill), max_tokens: settings.tokens, temperature: 0 };
  /** @type {(engine: Engine) => Promise<number>} */
  const rate = async (engine) => (await engine.create({ ...body, ignore_eos: true })).timings.predicted_per_second;
  const rows = [];
  for (const [where, open] of Object.entries({ native: natively, Node: inNode })) {
    for (const threads of settings.threads) {
      const adapted = await open(settings, threads, source);
      const plain = await open(settings, threads);
      await interleave(1, [adapted, plain], rate);
      const rates = await interleave(settings.repeats ?? ROUNDS, [adapted, plain], rate);
      rows.push({ labels: [where, String(threads)], ours: rates(adapted), other: rates(plain), target: TARGET });
      await Promise.all([adapted.stop(), plain.stop()]);
    }
  }
  report.compare(["where", "threads", "with it, tokens/s", "loaded without"], rows);
}
