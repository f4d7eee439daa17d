// `samebit bench` against llama-bench: on the CPU one compiled for it, and on a GPU the Vulkan build.

import { join } from "node:path";
import { ORACLES, run, SAMEBIT } from "../scripts/programs.mjs";
import { ROOT } from "../scripts/site.mjs";
import { figure, interleave, median } from "./report.mjs";
import { HYBRIDS, MODELS, ROUNDS } from "./settings.mjs";

/**
 * @typedef {import("./settings.mjs").Settings} Settings
 * @typedef {{ route: "cpu" | "gpu", threads: number }} Device
 * @typedef {{ prefills: number[], depths: number[], tokens: number }} Sizes
 * @typedef {object} Sample
 * @property {Record<string, number>} rates by the test's title
 * @property {string} device
 * @property {number} [bandwidth]
 * @property {number} [weightBytes]
 */

const DECODE_LEAD = 1.3;
const BANDWIDTH_SHARE = 0.65;

const PEERS = { cpu: join(ROOT, ".tools/llama.cpp/llama-bench"), gpu: join(ORACLES, "llama-bench") };

/**
 * @param {string} test
 * @param {number} tokens
 * @param {number} depth
 */
const title = (test, tokens, depth) => (test === "decode" ? `decode at ${depth}` : `prefill ${tokens}`);

/**
 * @param {string} program
 * @param {(string | number | number[])[]} args
 */
export async function runForText(program, args) {
  const { status, stdout, stderr } = await run(program, args.map(String));
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} ended with ${status}:\n${stderr.slice(-1000)}`);
  return stdout;
}

/** @type {(...command: Parameters<typeof runForText>) => Promise<any>} */
export const runForJson = async (program, args) => JSON.parse(await runForText(program, args));

/**
 * One sample of `samebit bench`.
 * @type {(program: string, file: string, device: Device, sizes: Sizes) => Promise<Sample>}
 */
export async function benchSamebit(program, file, { route, threads }, { prefills, depths, tokens }) {
  const sizes = ["--prefill", prefills, "--depth", depths, "--tokens", tokens, "--repeats", 1];
  const result = await runForJson(program, ["bench", file, "--route", route, "--threads", threads, ...sizes, "--json"]);
  /** @type {{ test: string, tokens: number, depth: number, median: number }[]} */
  const rows = result.rows;
  const rates = Object.fromEntries(rows.map((row) => [title(row.test, row.tokens, row.depth), row.median]));
  return { ...result, rates, device: `${result.device}, threads ${result.threads}` };
}

/** @type {Record<"ours" | "peer", (file: string, device: Device, sizes: Sizes) => Promise<Sample>>} */
const ENGINES = {
  ours: (file, device, sizes) => benchSamebit(SAMEBIT, file, device, sizes),

  async peer(file, { route, threads }, { prefills, depths, tokens }) {
    const shared = ["-m", file, "-t", threads, "-ngl", route === "gpu" ? 99 : 0, "-r", 1, "-o", "json"];
    // In one call, the depth would apply to the prefill too.
    const rows = [
      ...(await runForJson(PEERS[route], [...shared, "-p", prefills, "-n", 0])),
      ...(await runForJson(PEERS[route], [...shared, "-p", 0, "-n", tokens, "-d", depths])),
    ];
    const rates = rows.map((row) => [title(row.n_gen ? "decode" : "prefill", row.n_prompt, row.n_depth), row.avg_ts]);
    return { rates: Object.fromEntries(rates), device: rows[0][`${route}_info`] };
  },
};

/** @param {boolean} evenInSoftware */
async function hasVulkanDevice(evenInSoftware) {
  // Unless a software adapter is named, llama.cpp passes over it.
  if (evenInSoftware) process.env.GGML_VK_VISIBLE_DEVICES ??= "0";
  return /Vulkan\d+:/.test((await run(PEERS.gpu, ["--list-devices"])).stdout);
}

/**
 * @param {Sample[]} samples
 * @param {string} test
 */
export function ratesOf(samples, test) {
  return samples.map(({ rates }) => {
    if (!rates[test]) throw new Error(`there is no result for ${test}, only for ${Object.keys(rates).join(", ")}`);
    return rates[test];
  });
}

/**
 * The sizes to ask for, and the titles of the tests that they give.
 * @param {Settings} settings
 */
export function workload({ prefill, long, tokens }) {
  const sizes = { prefills: [prefill], depths: [prefill], tokens };
  if (long) Object.assign(sizes, { prefills: [prefill, long.prefill], depths: [prefill, long.depth] });
  const tests = [
    ...sizes.prefills.map((n) => title("prefill", n, 0)),
    ...sizes.depths.map((n) => title("decode", 0, n)),
  ];
  return { sizes, tests };
}

/**
 * @param {Settings} settings
 * @param {import("./report.mjs").Report} report
 * @param {import("./settings.mjs").Model} model
 * @param {Device[]} devices
 */
async function compareModel(settings, report, model, devices) {
  const { sizes, tests } = workload(settings);
  const file = await model.file();
  const rows = [];
  const bandwidthRows = [];
  const used = [];
  const rounds = settings.repeats ?? (model.holdsNativeDecode ? ROUNDS : 3);
  for (const device of devices) {
    const samples = await interleave(rounds, [ENGINES.ours, ENGINES.peer], (bench) => bench(file, device, sizes));
    const [ourSamples, peerSamples] = [samples(ENGINES.ours), samples(ENGINES.peer)];
    const bandwidth = median(ourSamples.map((sample) => sample.bandwidth ?? Number.NaN));
    const limit = bandwidth / (ourSamples[0]?.weightBytes ?? Number.NaN);
    const reads = `reads ${figure(bandwidth / 1e9)} GB/s, which allows ${figure(limit)} tokens/s`;
    used.push(`samebit (${ourSamples[0]?.device}) ${reads}`, `llama.cpp: ${peerSamples[0]?.device}`);
    for (const test of tests) {
      const [ours, other] = [ratesOf(ourSamples, test), ratesOf(peerSamples, test)];
      const shares = [ours, other].map((rates) => `${((100 * median(rates)) / limit).toFixed(0)}%`).join(", ");
      const labels = [model.title, device.route.toUpperCase(), String(device.threads), test];
      const isHeld = model.holdsNativeDecode && device.route === "cpu" && test.startsWith("decode");
      const target = device.route === "cpu" ? { atLeast: isHeld ? DECODE_LEAD : 1 } : undefined;
      const limits = ourSamples.map((sample) => (sample.bandwidth ?? Number.NaN) / (sample.weightBytes ?? Number.NaN));
      if (isHeld) bandwidthRows.push({ labels, ours, other: limits, target: { atLeast: BANDWIDTH_SHARE } });
      rows.push({ labels, ours, other, target, extra: [test.startsWith("decode") ? shares : ""] });
    }
  }
  report.note(`${model.title}. ${[...new Set(used)].join("; ")}.`);
  report.compare(["model", "route", "threads", "test", "samebit, tokens/s", "llama.cpp", "shares of bandwidth"], rows);
  report.compare(["model", "route", "threads", "test", "samebit, tokens/s", "the bandwidth allows"], bandwidthRows);
}

/**
 * @param {Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function native(settings, report) {
  report.section("Natively, against llama.cpp");
  /** @type {Device[]} */
  const devices = settings.threads.map((threads) => ({ route: "cpu", threads }));
  if (await hasVulkanDevice(settings.gpu)) devices.push({ route: "gpu", threads: 1 });
  else report.note("The GPU route and llama.cpp's Vulkan build were not measured: there is no hardware adapter.");
  for (const model of settings.models ?? [MODELS.q4_0, MODELS.q8_0, MODELS.gemma4, ...HYBRIDS])
    await report.attempt(model.title, () => compareModel(settings, report, model, devices));
}
