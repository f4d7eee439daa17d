// `make agree`: every route on the real model, greedy and seeded, cold and warm; then llama.cpp against itself.
// With --short, for CI: the same matrix on a tiny model, and no peer. Reports are left in target/agree.

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { launchChromium, launchFirefox } from "./browsers.mjs";
import { REAL_MODEL, realGguf, run, SAMEBIT, startLlamaServer } from "./programs.mjs";
import { ROOT, serve, TEST_SITE } from "./site.mjs";

/** @typedef {Partial<import("../pkg/src/agree.js").AgreeSettings>} Settings */
/** @typedef {{ name: string, routes: string[], settings: Settings, caches: boolean[] }} Round */

const SHORT = process.argv.includes("--short");
const OUT = join(ROOT, "target/agree", SHORT ? "short" : "full");
const NATIVE = { "native-cpu-1": "cpu:1", "native-cpu-2": "cpu:2", "native-gpu": "gpu" };
const ALL = [...Object.keys(NATIVE), "chromium-cpu", "chromium-gpu", "firefox-cpu", "firefox-gpu"];

/**
 * A software adapter takes seconds for a token of the real model. An empty system message keeps out the long default.
 * @param {string[]} questions
 * @returns {Settings}
 */
function brief(...questions) {
  const prompts = questions.map((content) => [
    { role: /** @type {const} */ ("system"), content: "" },
    { role: /** @type {const} */ ("user"), content },
  ]);
  return { prompts, repeat: 2, max_tokens: 8 };
}

const QUESTIONS = ["Write a poem.", "Why is the sky blue?"];
const BRIEF = brief(...QUESTIONS.slice(0, SHORT ? 2 : 1));

/** @type {Round[]} */
const ROUNDS = [
  { name: "greedy", routes: ALL, settings: BRIEF, caches: [false, true] },
  { name: "seeded", routes: ALL, settings: { ...BRIEF, temperature: 0.8, seed: 1 }, caches: [false, true] },
  ...(SHORT
    ? []
    : [{ name: "defaults", routes: ALL.filter((route) => route.includes("cpu")), settings: {}, caches: [false] }]),
];

// No test runner stands over this script to end a page that never answers.
const DEADLINE_MINUTES = SHORT ? 20 : 240;
setTimeout(() => {
  throw new Error(`the routes were not measured within ${DEADLINE_MINUTES} minutes`);
}, DEADLINE_MINUTES * 60_000).unref();

await mkdir(OUT, { recursive: true });
const site = await serve(TEST_SITE);
const model = SHORT ? `${site.url}/models/tiny-mixed.gguf` : `${site.url}/hub/${REAL_MODEL}/resolve/main/`;

/**
 * @param {string[]} args
 * @returns {Promise<{ status: number | null, stdout: string }>}
 */
async function samebitAgree(args) {
  const result = await run(SAMEBIT, ["agree", ...args]);
  if (result.status !== 0 && result.status !== 1) throw new Error(result.stderr);
  return result;
}

/**
 * @param {Settings} settings
 * @returns {Promise<string[]>}
 */
async function flags({ prompts, cache_prompt, ...numbers }) {
  const file = join(OUT, "prompts.json");
  if (prompts) await writeFile(file, JSON.stringify(prompts));
  const named = Object.entries(numbers).map(([name, value]) => `--${name.replace("_", "-")}=${value}`);
  return [...named, ...(prompts ? ["--prompts", file] : []), ...(cache_prompt ? ["--cache-prompt"] : [])];
}

/** @typedef {{ measure(settings: Settings, file: string): Promise<unknown>, close?(): Promise<void> }} Route */

/**
 * A browser keeps one engine for all rounds, since each new GPU device compiles its shaders again.
 * @param {string} label
 * @returns {Promise<Route>}
 */
async function openRoute(label) {
  const target = new Map(Object.entries(NATIVE)).get(label);
  if (target) {
    const args = ["--model", model, "--route", `${label}=${target}`];
    return { measure: async (settings, file) => samebitAgree([...args, "--json", file, ...(await flags(settings))]) };
  }
  const browser = await (label.startsWith("firefox") ? launchFirefox() : launchChromium());
  // The two drivers agree on the little that is used here.
  const page = /** @type {import("playwright-core").Page} */ (await browser.newPage());
  await page.goto(site.url);
  const report = await page.evaluateHandle(
    async ({ module, model, route }) => {
      /** @type {typeof import("../pkg/src/index.js")} */
      const { agree, load } = await import(module);
      const routes = { [route]: await load(model, { route }) };
      return async (/** @type {string} */ json) => JSON.stringify((await agree(routes, JSON.parse(json))).report);
    },
    { module: "/samebit/index.js", model, route: /** @type {"cpu" | "gpu"} */ (label.slice(-3)) },
  );
  return {
    measure: async (settings, file) =>
      writeFile(file, await report.evaluate((report, json) => report(json), JSON.stringify(settings))),
    close: () => browser.close(),
  };
}

/**
 * @param {Round} round
 * @param {string} route
 */
const runsOf = ({ name, routes, settings, caches }, route) =>
  (routes.includes(route) ? caches : []).map((cache_prompt) => {
    const label = `${route}-${cache_prompt ? "warm" : "cold"}`;
    return { name, label, settings: { ...settings, cache_prompt }, file: join(OUT, `${name}-${label}.json`) };
  });

/**
 * @param {string} route
 * @returns {Promise<void>}
 */
async function measureRoute(route) {
  const { measure, close } = await openRoute(route);
  try {
    for (const { name, label, settings, file } of ROUNDS.flatMap((round) => runsOf(round, route))) {
      const start = Date.now();
      await measure(settings, file);
      const { device } = JSON.parse(await readFile(file, "utf8")).routes[0];
      console.log(`${name}: ${label} on ${device}, ${Math.round((Date.now() - start) / 1000)} s`);
    }
  } finally {
    await close?.();
  }
}

/**
 * @param {Round} round
 * @returns {Promise<boolean>} whether every pair agreed
 */
async function compare(round) {
  const targets = ALL.flatMap((route) => runsOf(round, route)).map(({ label, file }) => `--route=${label}=${file}`);
  const { status, stdout } = await samebitAgree([...targets, "--json", join(OUT, `${round.name}.json`)]);
  console.log(`\n${round.name}:\n${stdout}`);
  return status === 0;
}

/** @returns {Promise<void>} */
async function measurePeer() {
  const gguf = await realGguf("Q8_0");
  const [cpu, vulkan] = [await startLlamaServer(gguf), await startLlamaServer(gguf, { vulkan: true })];
  const routes = ["--route", `llama.cpp-cpu=${cpu.url}`, "--route", `llama.cpp-vulkan=${vulkan.url}`];
  const { status, stdout } = await samebitAgree([
    ...routes,
    ...(await flags({ ...brief(...QUESTIONS), max_tokens: 32 })),
    "--json",
    join(OUT, "llama.cpp.json"),
  ]);
  console.log(`${stdout}\nFor llama.cpp, samebit agree exited with ${status}.`);
  await Promise.all([cpu.stop(), vulkan.stop()]);
}

for (const route of ALL) await measureRoute(route);
let failed = 0;
for (const round of ROUNDS) failed += (await compare(round)) ? 0 : 1;
if (!SHORT) await measurePeer();
site.close();
console.log(`${ROUNDS.length - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
