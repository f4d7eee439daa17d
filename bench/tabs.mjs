// The benchmark's site, and tabs on it in which the functions of page.mjs can be called.

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { launchChromiumProfile } from "../scripts/browsers.mjs";
import { files, MODELS, ROOT, serve, TEST_SITE } from "../scripts/site.mjs";
import { RELEASED } from "./settings.mjs";

/**
 * @template {Record<string, (...args: any[]) => unknown>} Page
 * @typedef {<Name extends keyof Page>(name: Name, ...args: Parameters<Page[Name]>) => ReturnType<Page[Name]>} Caller
 */

/**
 * @typedef {Caller<typeof import("./page.mjs")>} Tab
 * @typedef {{ newTab(): Promise<Tab>, browser: import("playwright-core").Browser }} Session
 * @typedef {object} Profile
 * @property {<Result>(work: (session: Session) => Promise<Result>) => Promise<Result>} run in a fresh browser
 * @property {string} stored the model's name in the private file system
 */

// Without Vulkan, Chromium on Linux finds only its software adapter.
const FLAGS = ["--enable-features=Vulkan"];

/** @param {string} packageFolder */
export function serveSite(packageFolder) {
  /** @type {import("../scripts/site.mjs").Handler} */
  const isolate = async (_request, response) => {
    response.setHeader("cross-origin-opener-policy", "same-origin");
    response.setHeader("cross-origin-embedder-policy", "require-corp");
    return false;
  };
  return serve([
    isolate,
    files("/samebit/", packageFolder),
    files("/released/", join(RELEASED, "pkg/dist")),
    files("/wllama/", join(ROOT, ".tools/wllama/node_modules/@wllama/wllama/esm")),
    files("/transformers/", join(ROOT, ".tools/transformers/node_modules")),
    files("/bench/", join(ROOT, "bench")),
    files("/gguf/", MODELS),
    ...TEST_SITE,
  ]);
}

/**
 * @param {{ goto(url: string): Promise<unknown>, evaluate(code: string): Promise<any> }} page either driver's
 * @param {string} url
 * @param {string} module the file of this folder whose functions are called
 * @returns {Promise<(name: string, ...args: unknown[]) => any>}
 */
export async function attach(page, url, module = "page") {
  await page.goto(url);
  return (name, ...args) =>
    page.evaluate(`import("/bench/${module}.mjs").then((page) => page.${name}(...${JSON.stringify(args)}))`);
}

/**
 * Gives `work` a Chromium profile that has a model stored. It is on disk, since a private window stores in memory.
 * @template Result
 * @param {import("./settings.mjs").Settings} settings
 * @param {string} model a file in the models' folder
 * @param {(profile: Profile) => Promise<Result>} work
 */
export async function withProfile(settings, model, work) {
  const [site, folder] = [await serveSite(settings.package), await mkdtemp(join(tmpdir(), "samebit-bench-"))];
  /** @type {Profile["run"]} */
  const run = async (inBrowser) => {
    const context = await launchChromiumProfile(folder, { args: FLAGS });
    try {
      const browser = /** @type {import("playwright-core").Browser} */ (context.browser());
      return await inBrowser({ browser, newTab: async () => attach(await context.newPage(), site.url) });
    } finally {
      await context.close();
    }
  };
  try {
    const stored = basename(model);
    await run(async ({ newTab }) => (await newTab())("store", `/gguf/${stored}`, stored));
    return await work({ run, stored });
  } finally {
    site.close();
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

const WORDS = "the old man went down to the river and saw that his boat was gone so he walked home".split(" ");

/**
 * Words that are one token each in every vocabulary here, since wllama takes no token ids.
 * @param {number} count
 * @param {number} first where in the sentence to start
 */
export const words = (count, first = 0) =>
  Array.from({ length: count }, (_, index) => ` ${WORDS[(first + index) % WORDS.length]}`).join("");

/**
 * Makes a request, and refuses a timing of other work than was asked for.
 * @param {Tab} tab
 * @param {{ max_tokens: number } & Record<string, unknown>} body
 * @param {number} computed how many of the prompt's tokens the cache should lack
 * @returns {Promise<number>} milliseconds
 */
export async function timeExactly(tab, body, computed) {
  const reply = await tab("request", { ignore_eos: true, ...body });
  requireWork(reply, computed, body.max_tokens);
  return reply.ms;
}

/**
 * @param {import("./page.mjs").Timed} reply
 * @param {number} computed
 * @param {number} generated
 */
export function requireWork(reply, computed, generated) {
  if (reply.computed === computed && reply.generated === generated) return;
  const found = `${reply.computed} prompt tokens were computed and ${reply.generated} generated`;
  throw new Error(`${found}, instead of ${computed} and ${generated}`);
}

/**
 * @param {string} name
 * @param {number} asked
 * @param {{ threads: number, device: string }} info
 */
export function describe(name, asked, { threads, device }) {
  return `${name}: ${device}, ${threads === asked ? `threads ${threads}` : `**threads ${threads} instead of ${asked}**`}`;
}
