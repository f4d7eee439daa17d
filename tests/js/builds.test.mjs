// The four builds of the wasm: which one a page gets, and that each has the native bits.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, before, test } from "node:test";
import { launchChromium, launchFirefox } from "../../scripts/browsers.mjs";
import { startSamebit } from "../../scripts/programs.mjs";
import { serve, TEST_SITE } from "../../scripts/site.mjs";
import { ask, FEW_KERNELS, FULL, post, until } from "./support.mjs";

const REQUEST = ask("it is raining in the north, 12; ".repeat(6), { temperature: 0.8, seed: 1, top_logprobs: 20 });
const MODELS = ["qwen3-k-mix.gguf", "gemma4.gguf", "qwen35moe.gguf", "lfm2moe.gguf", "tiny-q8_0.gguf"];
/** It has the fewest pipelines, each of which a software adapter takes seconds to compile. */
const QUICKEST = MODELS.length - 1;
const fetched = [];
const expected = [];
const sites = {};
let browser;

const record = async (_request, _response, path) => void (path.endsWith(".wasm") && fetched.push(path));

async function isolate(_request, response) {
  response.setHeader("cross-origin-opener-policy", "same-origin");
  response.setHeader("cross-origin-embedder-policy", "require-corp");
}

const withoutThreadScript = async (_request, response, path) =>
  path.endsWith("/thread.js") && response.writeHead(404).end();

const inEngineWorker = (prelude) => async (_request, response, path) => {
  if (path !== "/samebit/workers/serve.js") return false;
  const script = await readFile("pkg/dist/workers/serve.js");
  return response.writeHead(200, { "content-type": "text/javascript" }).end(`${prelude}\n${script}`);
};

/** Makes the software adapter pass for hardware, and lets it be found only once. */
const disguiseAdapter = inEngineWorker(`
  Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });
  const found = [navigator.gpu.requestAdapter()];
  GPU.prototype.requestAdapter = async () => found.pop() ?? null;`);

/** Firefox can block a worker for ever in `new Worker()`, but only by a race. */
const withoutNestedWorkers = inEngineWorker("globalThis.Worker = undefined;");

before(async () => {
  sites.disguised = await serve([isolate, disguiseAdapter, ...TEST_SITE]);
  sites.plain = await serve([record, ...TEST_SITE]);
  sites.isolated = await serve([record, isolate, ...TEST_SITE]);
  sites.broken = await serve([record, isolate, withoutThreadScript, ...TEST_SITE]);
  browser = await launchChromium();
  for (const model of MODELS) {
    const server = await startSamebit([`tests/fixtures/models/${model}`, "--route", "cpu"]);
    expected.push((await (await post(`${server.url}/v1/completions`, REQUEST)).json()).choices);
    await server.stop();
  }
});
after(async () => {
  await browser.close();
  for (const site of Object.values(sites)) site.close();
});

/** Asks the browser itself how many workers it has, in all of its pages. */
async function workerCount() {
  const session = await browser.newBrowserCDPSession();
  const { targetInfos } = await session.send("Target.getTargets");
  await session.detach();
  return targetInfos.filter(({ type }) => type === "worker").length;
}

async function answerInPage([models, options, request]) {
  const { load } = await import("/samebit/index.js");
  const answers = [];
  let info;
  for (const model of models) {
    const engine = await load(`/models/${model}`, { route: "cpu", ...options });
    answers.push((await engine.completions.create(request)).choices);
    info = engine.info;
    await engine.dispose();
  }
  return { info, answers };
}

for (const [site, options, build, threads, reason] of [
  ["plain", { threads: 2 }, "relaxed", 1, /one thread, since the page is not cross-origin isolated/],
  ["plain", { threads: 1, relaxedSimd: false }, "simd128", 1, /asked for$/],
  ["isolated", { threads: 1 }, "relaxed", 1, /asked for$/],
  ["isolated", { threads: 3 }, "threads", 3, /asked for$/],
  ["isolated", { threads: 3, relaxedSimd: false }, "simd128-threads", 3, /asked for$/],
  ["broken", { threads: 2 }, "threads", 1, /not all of its threads/],
]) {
  test(`the ${site} site with ${JSON.stringify(options)} fetches only the ${build} build, and has the native bits`, async () => {
    const page = await browser.newPage();
    await page.goto(sites[site].url);
    fetched.length = 0;
    const { info, answers } = await page.evaluate(answerInPage, [MODELS, options, REQUEST]);
    assert.deepEqual([...new Set(fetched)], [`/samebit/wasm/${build}/samebit_bg.wasm`]);
    assert.deepEqual([info.threads, info.device], [threads, build.startsWith("simd128") ? "simd128" : "relaxed-simd"]);
    assert.match(info.reason, reason);
    assert.deepEqual(answers, expected);
    await until(async () => (await workerCount()) === 0);
    await page.close();
  });
}

test("Node has threads without relaxed SIMD, and the native bits", async () => {
  const { load } = await import("../../pkg/dist/index.js");
  for (const [index, model] of MODELS.entries()) {
    const engine = await load(`tests/fixtures/models/${model}`, { threads: 3, relaxedSimd: false });
    const { choices } = await engine.completions.create(REQUEST).finally(() => engine.dispose());
    assert.deepEqual([engine.info.threads, engine.info.device, choices], [3, "simd128", expected[index]]);
  }
});

test("the build with threads runs the GPU route where auto finds one, and starts its threads once that is lost", async () => {
  const page = await browser.newPage();
  await page.goto(sites.disguised.url);
  const { routes, answers } = await page.evaluate(
    async ([model, request, options]) => {
      const engine = await (await import("/samebit/index.js")).load(`/models/${model}`, options);
      const [routes, answers] = [[], []];
      for (const _ of [1, 2]) {
        answers.push((await engine.completions.create(request)).choices);
        routes.push([engine.info.route, engine.info.threads]);
        await engine.loseGpu();
      }
      return { routes, answers };
    },
    [MODELS[QUICKEST], REQUEST, { threads: 2, ...FEW_KERNELS }],
  );
  assert.deepEqual(routes, [
    ["gpu", 1],
    ["cpu", 2],
  ]);
  assert.deepEqual(answers, [expected[QUICKEST], expected[QUICKEST]]);
  await until(() => page.workers().some((worker) => worker.url().endsWith("/thread.js")));
  await page.close();
});

if (FULL)
  test("threads that fail to start after a lost GPU leave the count", async (context) => {
    const site = await serve([isolate, disguiseAdapter, withoutThreadScript, ...TEST_SITE]);
    const page = await browser.newPage();
    context.after(() => page.close().finally(site.close));
    await page.goto(site.url);
    await page.evaluate(
      async ([request, options]) => {
        globalThis.engine = await (await import("/samebit/index.js")).load("/models/tiny-q8_0.gguf", options);
        await engine.loseGpu();
        await engine.completions.create(request);
      },
      [ask("a hat"), { threads: 2, ...FEW_KERNELS }],
    );
    await until(() => page.evaluate(() => engine.info.reason.endsWith("not all of its threads could be started")));
    assert.deepEqual(await page.evaluate(() => [engine.info.route, engine.info.threads]), ["cpu", 1]);
  });

test("an abort while a thread is still starting leaves no worker", async (context) => {
  let sendScript;
  const holdThreadScript = async (_request, _response, path) => {
    if (path.endsWith("/thread.js")) await new Promise((resolve) => (sendScript = resolve));
  };
  const site = await serve([isolate, holdThreadScript, ...TEST_SITE]);
  const page = await browser.newPage();
  context.after(() => page.close().finally(site.close));
  await page.goto(site.url);
  const outcome = page.evaluate(async () => {
    const { load } = await import("/samebit/index.js");
    globalThis.controller = new AbortController();
    return load("/models/tiny/", { route: "cpu", threads: 2, signal: controller.signal }).catch(({ code }) => code);
  });
  await until(() => sendScript);
  await page.evaluate(() => controller.abort());
  assert.equal(await outcome, "aborted");
  await until(() => !page.workers().some((worker) => worker.url().endsWith("/threads.js")));
  const started = page.waitForResponse(/\/join\.js$/);
  sendScript();
  await started;
  await until(async () => (await workerCount()) === 0);
});

test("Firefox has threads and the native bits, with no nested worker", async (context) => {
  const site = await serve([isolate, withoutNestedWorkers, ...TEST_SITE]);
  const firefox = await launchFirefox();
  context.after(() => firefox.close().finally(site.close));
  const page = await firefox.newPage();
  await page.goto(site.url);
  const { info, answers } = await page.evaluate(answerInPage, [MODELS, { threads: 2 }, REQUEST]);
  assert.deepEqual([info.threads, answers], [2, expected]);
});
