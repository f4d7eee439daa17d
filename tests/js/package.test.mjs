// The built package, through its public API, in Chromium.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, before, test } from "node:test";
import { normalize } from "samebit";
import { launchChromium } from "../../scripts/browsers.mjs";
import { REAL_MODEL } from "../../scripts/programs.mjs";
import { files, serve, TEST_SITE } from "../../scripts/site.mjs";
import { assertExercised } from "./openai-client.mjs";
import {
  ask,
  assertTemperatureTable,
  ENDLESS,
  FULL,
  GREEDY_ROWS,
  LEAN_GPU,
  REFUSED_ROWS,
  SAMPLED_ROWS,
  until,
} from "./support.mjs";

let site;
let browser;
let page;
const pageErrors = [];

async function openPage(browser) {
  const page = await browser.newPage();
  page.on("pageerror", (error) => pageErrors.push(error));
  await page.goto(site.url);
  await page.evaluate(async () => {
    const samebit = await import("/samebit/index.js");
    const failure = (promise) =>
      promise.then(
        () => "no error",
        (error) => (error instanceof samebit.SamebitError ? error.code : String(error)),
      );
    Object.assign(globalThis, samebit, { failure });
  });
  return page;
}

before(async () => {
  site = await serve([...TEST_SITE, files("/openai/", "node_modules/openai"), files("/tests/", "tests/js")]);
  browser = await launchChromium();
  page = await openPage(browser);
  await page.evaluate(async () => {
    globalThis.engines = {};
    for (const route of ["cpu", "gpu"]) engines[route] = await load("/models/tiny/", { route });
  });
});
after(async () => {
  await browser.close();
  site.close();
  assert.deepEqual(pageErrors, []);
});

test("normalize follows the table, synchronously, and leaves its argument alone", () => {
  for (const [row, top_k] of GREEDY_ROWS)
    assert.deepEqual(normalize(Object.freeze({ ...row, other: [] })), { ...row, other: [], top_k });
  for (const row of [...SAMPLED_ROWS, ...REFUSED_ROWS, { temperature: 1e-30 }])
    assert.deepEqual(normalize(Object.freeze(row)), row);
});

for (const route of ["cpu", "gpu"]) {
  for (const kind of route === "cpu" || FULL ? ["chat", "raw"] : ["chat"]) {
    test(`the temperature table holds for ${kind} on the ${route}`, () => {
      const create = ([route, kind, body]) =>
        (kind === "chat" ? engines[route].chat : engines[route]).completions
          .create(body)
          .catch(({ status, param }) => ({ status, param }));
      return assertTemperatureTable((body) => page.evaluate(create, [route, kind, body]));
    });
  }

  test(`after any way of cancelling, the ${route} answers with a fresh engine's bits`, async () => {
    const text = "it is raining in the north, 12; ".repeat(8);
    const next = ask(`${text}the cat`, { temperature: 0.8, seed: 2, top_logprobs: 2 });
    const doomed = { ...ENDLESS, messages: ask(`${text}a hat`).messages };
    const { fresh, answers, outcomes } = await page.evaluate(
      async ([route, next, doomed]) => {
        const other = await load("/models/tiny/", { route: "cpu" });
        const fresh = (await other.chat.completions.create(next)).choices;
        await other.dispose();

        const { completions } = engines[route].chat;
        const stream = (options) => completions.create({ ...doomed, stream: true }, options);
        const abortAfter = (ms) => () =>
          failure(completions.create({ ...doomed, cache_prompt: ms % 2 === 0 }, { signal: AbortSignal.timeout(ms) }));
        const ways = [
          ...[0, 1, 2, 5, 8, 21, 55, 144, 377].map(abortAfter),
          () => failure(stream({ signal: AbortSignal.abort() })),
          async () => {
            for await (const _ of await stream()) return "left";
          },
          async () => {
            const [controller, seen] = [new AbortController(), []];
            for await (const chunk of await stream({ signal: controller.signal }))
              if (seen.push(chunk) === 5) controller.abort();
            return seen.length;
          },
          () => stream().then(() => "never read"),
          async () => (await (await stream())[Symbol.asyncIterator]().next()).value.choices[0].delta.role,
        ];
        const [answers, outcomes] = [[], []];
        for (const cancel of ways) {
          outcomes.push(await cancel());
          answers.push((await completions.create(next)).choices);
        }
        return { fresh, answers, outcomes };
      },
      [route, next, doomed],
    );
    assert.deepEqual(outcomes, [...Array(10).fill("aborted"), "left", 5, "never read", "assistant"]);
    for (const answer of answers) assert.deepEqual(answer, fresh);
  });

  test(`on the ${route}, overlapping calls and a warm cache give the solo results`, async () => {
    const requests = [1, 2, 3, 4].map((seed) => ask("the cat ".repeat(seed), { temperature: 1, seed }));
    const { solo, together, aborted } = await page.evaluate(
      async ([route, requests, endless]) => {
        const { completions } = engines[route].chat;
        const solo = [];
        for (const request of requests)
          solo.push(await engines.cpu.chat.completions.create({ ...request, cache_prompt: false }));
        await completions.create({ ...requests[2], max_tokens: 1 });
        const controller = new AbortController();
        const running = requests.map((request) => completions.create(request));
        const queued = failure(completions.create(endless, { signal: controller.signal }));
        await running[0];
        controller.abort();
        return { solo, together: await Promise.all(running), aborted: await queued };
      },
      [route, requests, ENDLESS],
    );
    assert.deepEqual(
      together.map(({ choices }) => choices),
      solo.map(({ choices }) => choices),
    );
    assert.ok(
      together[3].usage.prompt_tokens_details.cached_tokens > 5 &&
        solo[3].usage.prompt_tokens_details.cached_tokens === 0,
    );
    assert.equal(aborted, "aborted");
  });
}

test("an abort stops a long prefill of the real model on the CPU", async () => {
  const { cached, progress, tokens } = await page.evaluate(async (model) => {
    const progress = [];
    const engine = await load(model, { hub: "/hub", route: "cpu", onProgress: (step) => progress.push(step) });
    const prompt = Array(4000).fill(9);
    await failure(engine.completions.create({ prompt }, { signal: AbortSignal.timeout(300) }));
    const { usage } = await engine.completions.create({ prompt: prompt.slice(0, 500), max_tokens: 0 });
    const tokens = await engine.tokenize("Hi<|im_end|>");
    await engine.dispose();
    return { cached: usage.prompt_tokens_details.cached_tokens, progress, tokens };
  }, REAL_MODEL);
  assert.ok(cached < 499, `${cached} tokens were computed`);
  assert.deepEqual([...new Set(progress.map(({ phase }) => phase))], ["header", "prepare", "weights"]);
  assert.deepEqual(progress.at(-1), { phase: "weights", loaded: 269_030_016, total: 269_030_016 });
  assert.equal(tokens.at(-1), 2);
});

test("a greedy step on the GPU is one submit that reads back the token alone", async (context) => {
  const { before, after, info } = await page.evaluate(async () => {
    await engines.gpu.completions.create({ prompt: [6], max_tokens: 1 });
    const before = await engines.gpu.counters();
    await engines.gpu.completions.create({ prompt: [5], temperature: 0, top_k: 0, max_tokens: 10, ignore_eos: true });
    return { before, after: await engines.gpu.counters(), info: engines.gpu.info };
  });
  const { readbacks, ...spent } = Object.fromEntries(
    Object.keys(after).map((name) => [name, after[name] - before[name]]),
  );
  assert.deepEqual(spent, { dispatches: 10 * (2 * 7 + 5), submits: 10, objectsMade: 0, bytesReadBack: 40 });
  assert.ok(readbacks > 0 && readbacks <= 6, `${readbacks} waits, though two steps are in flight`);
  assert.deepEqual([info.route, info.sampler, info.exact], ["gpu", "gpu", true]);
  context.diagnostic(`the device check took ${info.checkMs.toFixed(0)} ms`);
});

test("the openai client works through engine.fetch, its stream helper included", async () => {
  const results = await page.evaluate(async () => {
    const [{ default: OpenAI }, { exerciseClient }] = await Promise.all([
      import("/openai/index.mjs"),
      import("/tests/openai-client.mjs"),
    ]);
    return exerciseClient(OpenAI, { fetch: engines.cpu.fetch });
  });
  assertExercised(assert, results);
});

test("a model loads from a Blob, Files or a URL, and a bad one is refused with its cause", async () => {
  const { answers, refusals } = await page.evaluate(async (request) => {
    const file = async (path) => new File([await (await fetch(`/models/${path}`)).blob()], path.split("/").pop());
    const gguf = await file("tiny-q8_0.gguf");
    const names = [
      "config.json",
      "model.safetensors",
      "tokenizer.json",
      "tokenizer_config.json",
      "chat_template.jinja",
    ];
    const folder = await Promise.all(names.map((name) => file(`tiny/${name}`)));
    const answers = [];
    for (const source of [
      new Blob([gguf]),
      [gguf],
      folder,
      "models/tiny-q8_0.gguf",
      new URL("/models/tiny", location.href),
      URL.createObjectURL(gguf),
    ]) {
      const engine = await load(source, { route: "cpu" });
      answers.push((await engine.chat.completions.create(request)).choices);
      await engine.dispose();
    }
    const attempts = [
      [gguf.slice(0, 50_000)],
      [new Blob(["<html>"])],
      [folder.slice(0, 2)],
      ["/models/absent.gguf"],
      [42],
      [gguf, { route: "tpu" }],
      [gguf, { contextLength: 0 }],
      [gguf, { route: "gpu", limits: "default", contextLength: 2 ** 24 }],
      [gguf, { relaxedSimd: "no" }],
      [gguf, { signal: AbortSignal.abort() }],
      [gguf, { route: "gpu", signal: AbortSignal.timeout(20) }],
    ];
    const refusals = [];
    for (const attempt of attempts) refusals.push(await failure(load(...attempt)));
    return { answers, refusals };
  }, ask("hi"));
  for (const answer of answers) assert.deepEqual(answer, answers[0]);
  const expected =
    "truncated_file not_a_model model_not_found model_not_found invalid_option invalid_option invalid_option out_of_memory invalid_option aborted aborted";
  assert.deepEqual(refusals, expected.split(" "));
  await until(() => page.workers().length === 2);
});

test("values that JSON would change are refused or repaired, and text survives the tokenizer", async () => {
  const results = await page.evaluate(async (request) => {
    const { chat, tokenize, detokenize } = engines.cpu;
    const say = async (content) =>
      (await chat.completions.create({ ...request, messages: [{ role: "user", content }] })).choices;
    return [
      await failure(chat.completions.create({ ...request, temperature: Number.NaN })),
      await failure(chat.completions.create({ ...request, seed: 1n })),
      await failure(chat.completions.create()),
      await failure(detokenize([-1])),
      await failure(detokenize([352])),
      JSON.stringify(await say("😀".slice(0, 1))) === JSON.stringify(await say("\ufffd")),
      await detokenize(await tokenize("é 😀<|im_end|>")),
    ];
  }, ask("hi"));
  assert.deepEqual(results, [...Array(5).fill("invalid_request"), true, "é 😀<|im_end|>"]);
});

test("the queue has a bound, and dispose rejects what waits and what comes later", async () => {
  const results = await page.evaluate(async (endless) => {
    const engine = await load("/models/tiny/", { route: "cpu", maxQueue: 2, contextLength: 30_000 });
    const [first, second, third] = [1, 2, 3].map(() => failure(engine.chat.completions.create(endless)));
    const refused = await third;
    const body = JSON.stringify({ ...endless, stream: true });
    const { status } = await engine.fetch("/v1/completions", { method: "POST", body });
    await Promise.all([engine.dispose(), engine.dispose()]);
    return [refused, status, await first, await second, await failure(engine.tokenize("late"))];
  }, ENDLESS);
  assert.deepEqual(results, ["queue_full", 429, "disposed", "disposed", "disposed"]);
});

test("a page compares its routes with each other and with a stored native report", async () => {
  const stored = JSON.parse(await readFile("tests/fixtures/agree/version-1.json"));
  const [same, different] = await page.evaluate(
    async ([stored, options]) => {
      const gpu = await load("/models/tiny-mixed.gguf", options);
      const results = [
        await agree({ gpu, stored }),
        await agree({ gpu, other: engines.cpu }, { repeat: 1, max_tokens: 2 }),
      ];
      await gpu.dispose();
      return results;
    },
    [stored, LEAN_GPU],
  );
  assert.match(same.table, /\| gpu : stored\/cpu +\| 1\.000 +\| 16 +\| 1\.000 +\| 0 /);
  assert.deepEqual([same.report.comparison.agreed, different.report.comparison.agreed], [true, false]);
});

test("without a hardware GPU, auto runs on the CPU and says why", async (context) => {
  const bare = await launchChromium({ webgpu: false });
  context.after(() => bare.close());
  const attempt = async () => {
    const engine = await load("/models/tiny/", { threads: 1 });
    await engine.dispose();
    return [engine.info.route, engine.info.reason];
  };
  assert.deepEqual(await page.evaluate(attempt), [
    "cpu",
    "the only GPU adapter is a software one, which is slower than the CPU route",
  ]);
  const barePage = await openPage(bare);
  assert.deepEqual(await barePage.evaluate(attempt), ["cpu", "no GPU adapter is available"]);
  assert.equal(await barePage.evaluate(() => failure(load("/models/tiny/", { route: "gpu" }))), "gpu_unavailable");
});
