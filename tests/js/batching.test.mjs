// Many sequences at once, on the tiny models: their bits, their progress, and the options that bound them.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import OpenAI from "openai";
import { load } from "samebit";
import { run, SAMEBIT, startSamebit } from "../../scripts/programs.mjs";
import { assertSoloBits, CONTEXT, drawMix } from "./mixes.mjs";
import { gather, readTogether } from "./readers.mjs";
import { generated, loadIn, serveModel, useChromium } from "./routes.mjs";
import { ask, assertRefused, FULL, post, RAW, until } from "./support.mjs";

const DEADLINE = { timeout: FULL ? 1_500_000 : 300_000 };
const TINY = generated("tiny");
const BERT = generated("bert");
/** Its window of 20 positions is shorter than most of the prompts. */
const SLIDING = generated("gemma3.gguf");
/** Sliding layers, layers that share a KV cache, and a table that is read a row at a time. */
const GEMMA4 = generated("gemma4.gguf");
const chromium = useChromium();

const clientOf = ({ url }) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });
const healthOf = async ({ url }, init) => (await fetch(`${url}/health`, init)).json();
const asFlags = (options) =>
  Object.entries(options).flatMap(([name, value]) => [`--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`, `${value}`]);

const soloServers = new Map();
after(() => Promise.all([...soloServers.values()].map((server) => server.stop())));

/** The native CPU route, one sequence at a time. Every route has its bits. */
async function soloServer(model) {
  if (!soloServers.has(model))
    soloServers.set(model, await startSamebit([model.path, "--route", "cpu", "--max-sequences", "1"]));
  return soloServers.get(model);
}

/** Each opens a model, and returns its `info`, a way to read its `stats`, and `readTogether` on it. */
const HOSTS = {
  async serve(context, model, options) {
    const server = await startSamebit([model.path, ...asFlags(options)]);
    context.after(() => server.stop());
    const stats = async () => (await healthOf(server)).stats;
    const { info } = await healthOf(server);
    return { info, stats, read: (requests) => readTogether(clientOf(server), requests, stats) };
  },

  async Chromium(context, model, options) {
    const page = await chromium.openPage(context);
    const open = async ([source, options]) => {
      const { load } = await import("/samebit/index.js");
      globalThis.events = [];
      return load(source, { ...options, onEvent: ({ type }) => events.push(type) });
    };
    const engine = await page.evaluateHandle(open, [model.source, options]);
    const read = async (engine, requests) => (await import("/tests/readers.mjs")).readTogether(engine, requests);
    return {
      info: await engine.evaluate(({ info }) => info),
      stats: () => engine.evaluate((engine) => engine.stats()),
      read: (requests) => engine.evaluate(read, requests),
      events: () => page.evaluate(() => events),
    };
  },
};

const LARGE = { maxSequences: 8, cacheTokens: 16 * CONTEXT };
const TIGHT = { maxSequences: 3, cacheTokens: CONTEXT };
/** A software GPU takes many times as long over a step. */
const WORK = {
  cpu: { rounds: FULL ? 20 : 2, count: 18, mostTokens: 70 },
  gpu: FULL ? { rounds: 3, count: 9, mostTokens: 30 } : { rounds: 1, count: 6, mostTokens: 10 },
};

function testMixes(host, route, model, { maxSequences, cacheTokens }) {
  const title = `${host} on the ${route}, ${model.path.split("/").pop()} with ${cacheTokens} cacheTokens`;
  test(`in random mixes, every reply has its solo bits: ${title}`, DEADLINE, async (context) => {
    const engine = await HOSTS[host](context, model, { route, contextLength: CONTEXT, maxSequences, cacheTokens });
    const { info } = engine;
    assert.deepEqual([info.route, info.maxSequences, info.cacheTokens], [route, maxSequences, cacheTokens]);
    const solo = await soloServer(model);
    const { rounds, count, mostTokens } = WORK[route];
    // A third loss would move the engine to the CPU.
    const losses = engine.events && route === "gpu" ? Math.min(rounds, 2) : 0;
    let cached = 0;
    for (let round = 0; round < rounds; round++) {
      const seed = `${title}, round ${round}`;
      const requests = drawMix(seed, count, mostTokens);
      if (round < losses) {
        // Its stream pauses before its end, so there are steps left to meet the loss.
        const body = ask("a hat", { temperature: 1, seed: round, max_tokens: 40 });
        requests.unshift({ body, reader: "loses the GPU", after: 3 + round });
      }
      const { outcomes, cacheBytes } = await engine.read(requests);
      await assertSoloBits(clientOf(solo), requests, outcomes, seed);
      assert.ok(cacheBytes > 0 && cacheBytes <= info.memory.kvCacheMax, `${cacheBytes} of ${info.memory.kvCacheMax}`);
      for (const outcome of outcomes) cached += outcome.cached;
    }

    const stats = await engine.stats();
    context.diagnostic(`${JSON.stringify(stats)}; ${cached} prompt tokens came from the cache`);
    assert.ok(stats.batchedSteps > 0 && stats.batchedSteps <= stats.steps);
    assert.ok(stats.mostSequences > 1 && stats.mostSequences <= maxSequences);
    if (rounds > 1 && cacheTokens > CONTEXT) assert.ok(cached > 0, "no prompt was ever reused");
    if (engine.events) assert.deepEqual(await engine.events(), Array(losses).fill(["gpu_lost", "recovered"]).flat());
    const alone = (await healthOf(solo)).stats;
    assert.deepEqual([alone.batchedSteps, alone.mostSequences], [0, 1]);
  });
}

const everyMix = (host, route) =>
  [TINY, SLIDING, GEMMA4].flatMap((model) => [LARGE, TIGHT].map((room) => [host, route, model, room]));
const FULL_MIXES = [
  ...everyMix("serve", "cpu"),
  ...everyMix("serve", "gpu"),
  ...everyMix("Chromium", "cpu"),
  // A mix takes SwiftShader minutes. These two have both sizes of cache, and full and sliding layers.
  ["Chromium", "gpu", GEMMA4, LARGE],
  ["Chromium", "gpu", TINY, TIGHT],
];
const QUICK_MIXES = [
  ["serve", "cpu", TINY, LARGE],
  ["serve", "cpu", TINY, TIGHT],
  ["serve", "cpu", SLIDING, LARGE],
  ["serve", "cpu", SLIDING, TIGHT],
  ["Chromium", "cpu", TINY, LARGE],
  ["Chromium", "cpu", SLIDING, TIGHT],
];
for (const mix of FULL ? FULL_MIXES : QUICK_MIXES) testMixes(...mix);

test("a short request shares steps with a long one that came first, and overtakes it", DEADLINE, async (context) => {
  const server = await serveModel(context, TINY, "--context-length", "100000");
  const hangUp = new AbortController();
  const body = ask("a hat", { temperature: 1, seed: 1, max_tokens: 99_000, logprobs: false });
  const long = assert.rejects(post(server.url + RAW, body, { signal: hangUp.signal }), { name: "AbortError" });
  await until(async () => (await healthOf(server)).stats.steps > 0);
  const short = ask("the cat", { temperature: 1, seed: 2 });
  const { choices } = await clientOf(server).chat.completions.create(short);
  const { stats } = await healthOf(server);
  hangUp.abort();
  await long;
  assert.deepEqual(choices, (await clientOf(await soloServer(TINY)).chat.completions.create(short)).choices);
  assert.equal(stats.mostSequences, 2);
});

test("with maxSequences 1, requests end in the order that they came in", DEADLINE, async (context) => {
  const engine = await load(TINY.path, { route: "cpu", threads: 1, maxSequences: 1 });
  context.after(() => engine.dispose());
  const lengths = [200, 2, 50, 1];
  const ended = [];
  const send = async (max_tokens) => {
    const { usage } = await engine.completions.create(ask("a hat", { max_tokens }));
    ended.push(usage.completion_tokens);
  };
  await Promise.all(lengths.map(send));
  assert.deepEqual([ended, (await engine.stats()).mostSequences], [lengths, 1]);
});

test(
  "texts to embed share steps, each with its solo bits, and onProgress counts them all",
  DEADLINE,
  async (context) => {
    const input = Array.from({ length: 12 }, (_, index) => "the cat has a hat. ".repeat(1 + (index % 5)) + index);
    const engine = await loadIn(await chromium.openPage(context), BERT);
    const { reply, reports, stats } = await engine.evaluate(async (engine, input) => {
      const reports = [];
      const reply = await engine.embeddings.create({ input }, { onProgress: (report) => reports.push(report) });
      return { reply, reports, stats: await engine.stats() };
    }, input);
    const alone = await clientOf(await soloServer(BERT)).embeddings.create({ model: "any", input });
    assert.deepEqual(reply.data, alone.data);
    assert.ok(stats.mostSequences > 1, JSON.stringify(stats));
    assertProgress(reports, reply.usage.prompt_tokens, 0);
  },
);

/** Prompts of several steps each. Those with different `first` tokens share no prefix. */
const longIds = (first) => Array.from({ length: 400 }, (_, index) => first + (index % 50));
const longChat = (first) => ask(`${first} ${"it is raining in the north, 12; ".repeat(32)}`, { max_tokens: 4 });
const longRaw = (prompt) => ({ model: "any", prompt, temperature: 0, max_tokens: 4, ignore_eos: true, logprobs: 1 });
const cachedOf = (usage) => usage.prompt_tokens_details.cached_tokens;

/** `reports` rise to `total` tokens, of which `cache` were found in the cache. */
function assertProgress(reports, total, cache) {
  const shown = JSON.stringify(reports);
  assert.ok(reports.length > 0, "there is no report");
  for (const [index, report] of reports.entries()) {
    const before = reports[index - 1] ?? { processed: 0, time_ms: 0 };
    assert.deepEqual(Object.keys(report).sort(), ["cache", "processed", "time_ms", "total"]);
    assert.ok(report.total === total && report.cache <= report.processed, shown);
    assert.ok(report.processed >= before.processed && report.time_ms >= before.time_ms, shown);
  }
  assert.deepEqual([reports.at(-1).processed, reports.at(-1).cache], [total, cache], shown);
  const isMidway = ({ processed }) => processed > cache && processed < total;
  if (total - cache > CONTEXT) assert.ok(reports.some(isMidway), shown);
}

/** The `prompt_progress` of one prompt's stream, after checking that it comes before any token, in empty chunks. */
function progressIn(chunks) {
  const last = chunks.findLastIndex((chunk) => chunk.prompt_progress);
  for (const choice of gather(chunks.slice(0, last + 1)).choices)
    assert.deepEqual(choice, { reasoning: "", text: "", tokens: [], finishes: [] });
  const reporting = chunks.filter((chunk) => chunk.prompt_progress);
  assert.ok(reporting.every(({ choices }) => choices.length === 1));
  return reporting.map((chunk) => chunk.prompt_progress);
}

async function collect(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

const STREAM = { stream: true, stream_options: { include_usage: true } };

for (const entry of ["index", "inline"]) {
  /** An engine in a page, and a function that sends it a body and returns what came back and what was reported. */
  const open = async (context) => {
    const page = await chromium.openPage(context);
    const load = async (entry) => (await import(`/samebit/${entry}.js`)).load("/models/tiny/", { route: "cpu" });
    const engine = await page.evaluateHandle(load, entry);
    const send = async (engine, body) => {
      const reports = [];
      const { completions } = body.messages ? engine.chat : engine;
      const reply = await completions.create(body, { onProgress: (report) => reports.push(report) });
      const pieces = body.stream ? await Array.fromAsync(reply) : [reply];
      return { pieces, reports, usage: pieces.at(-1).usage };
    };
    return { page, engine, send: (body) => engine.evaluate(send, body) };
  };

  test(`onProgress and return_progress follow a prompt to its end, through ${entry}.js`, DEADLINE, async (context) => {
    const { send } = await open(context);
    for (const make of [longChat, (first) => longRaw(longIds(first))]) {
      const whole = await send(make(20));
      assert.ok(whole.usage.prompt_tokens > CONTEXT);
      assertProgress(whole.reports, whole.usage.prompt_tokens, cachedOf(whole.usage));

      const warm = await send({ ...make(20), ...STREAM });
      assert.equal(cachedOf(warm.usage), warm.usage.prompt_tokens - 1);
      assertProgress(warm.reports, warm.usage.prompt_tokens, cachedOf(warm.usage));
      assert.deepEqual(progressIn(warm.pieces), []);

      const told = await send({ ...make(20), ...STREAM, return_progress: true, cache_prompt: false });
      assertProgress(told.reports, told.usage.prompt_tokens, 0);
      assert.deepEqual(progressIn(told.pieces), told.reports);
      for (const { pieces } of [warm, told]) assert.deepEqual(gather(pieces), gather(whole.pieces));
    }
    const several = await send({ ...longRaw([longIds(100), longIds(200).slice(0, 70)]), cache_prompt: false });
    assertProgress(several.reports, 470, 0);
  });

  test(
    `an onProgress that throws or aborts touches no other request, through ${entry}.js`,
    DEADLINE,
    async (context) => {
      const { page, engine, send } = await open(context);
      const body = { ...longRaw(longIds(20)), cache_prompt: false };
      const expected = (await send(body)).pieces[0].choices;
      const logged = page.waitForEvent("console", (message) => /onProgress threw.*on purpose/s.test(message.text()));
      const outcome = await engine.evaluate(async ({ completions }, body) => {
        const throwing = () => {
          throw new Error("on purpose");
        };
        const abortAtFirstReport = async (stream) => {
          const controller = new AbortController();
          let reports = 0;
          const onProgress = () => {
            reports++;
            controller.abort();
          };
          const ending = await completions.create({ ...body, stream }, { signal: controller.signal, onProgress }).then(
            (reply) => Array.fromAsync(reply).then(() => "no error"),
            ({ code }) => code,
          );
          // Whatever was on its way has arrived by the end of another request.
          await completions.create(body);
          return [ending, reports];
        };
        const [thrown, beside, ...aborted] = await Promise.all([
          completions.create(body, { onProgress: throwing }),
          completions.create(body),
          abortAtFirstReport(false),
          abortAtFirstReport(true),
        ]);
        const refused = await completions.create(body, { onProgress: "yes" }).catch(({ code, param }) => [code, param]);
        return { answers: [thrown.choices, beside.choices], aborted, refused };
      }, body);
      await logged;
      assert.deepEqual(outcome, {
        answers: [expected, expected],
        aborted: [
          ["aborted", 1],
          ["no error", 1],
        ],
        refused: ["invalid_option", "onProgress"],
      });
    },
  );
}

test("an onProgress is let go of once its request has ended, or its stream is forgotten", DEADLINE, async (context) => {
  const page = await chromium.openPage(context);
  const engine = await loadIn(page, TINY);
  const callbacks = await engine.evaluateHandle(
    async ({ completions }, body) => {
      const ways = [
        (onProgress) => completions.create(body, { onProgress }),
        (onProgress) => completions.create(body, { onProgress, signal: AbortSignal.abort() }).catch(() => {}),
        async (onProgress) => {
          // The callback refers to its stream, as one that may abort it does.
          onProgress.stream = await completions.create({ ...body, stream: true }, { onProgress });
          await onProgress.stream[Symbol.asyncIterator]().next();
        },
      ];
      const use = async (way) => {
        const onProgress = () => {};
        await way(onProgress);
        return new WeakRef(onProgress);
      };
      return Promise.all(ways.map(use));
    },
    longRaw(longIds(20)),
  );
  const kept = async () => {
    await page.requestGC();
    return callbacks.evaluate((callbacks) => callbacks.map((callback) => Boolean(callback.deref())));
  };
  for (let round = 0; round < 3; round++) await kept();
  assert.deepEqual(await kept(), [false, false, false]);
});

test("the openai client reads return_progress from serve, in its stream helper too", DEADLINE, async (context) => {
  const server = await serveModel(context, TINY);
  const client = clientOf(server);
  for (const [completions, body] of [
    [client.chat.completions, longChat(20)],
    [client.completions, longRaw(longIds(20))],
  ]) {
    const chunks = await collect(completions.create({ ...body, ...STREAM, return_progress: true }));
    const { usage } = chunks.at(-1);
    assertProgress(progressIn(chunks), usage.prompt_tokens, cachedOf(usage));
    const whole = await completions.create({ ...body, return_progress: true });
    assert.deepEqual([gather(chunks), whole.prompt_progress], [gather([whole]), undefined]);
    assert.deepEqual(progressIn(await collect(completions.create({ ...body, ...STREAM }))), []);
  }

  const two = { ...longChat(30), n: 2, temperature: 1, seed: 1, max_tokens: 12, cache_prompt: false };
  const helper = client.chat.completions.stream({ ...two, ...STREAM, return_progress: true });
  const chunks = await collect(helper);
  const final = await helper.finalChatCompletion();
  const summary = ({ choices }) =>
    choices.map(({ message, logprobs, finish_reason }) => [
      message.role,
      message.content,
      logprobs.content,
      finish_reason,
    ]);
  assert.deepEqual(summary(final), summary(await client.chat.completions.create(two)));
  assertProgress(progressIn(chunks), final.usage.prompt_tokens, 0);
  const order = chunks.flatMap(({ choices }) => choices.filter((c) => c.logprobs?.content.length).map((c) => c.index));
  assert.ok(order.indexOf(1) < order.lastIndexOf(0), `the choices do not interleave: ${order}`);

  const wrong = await post(server.url + RAW, ask("hi", { stream: true, return_progress: "yes" }));
  await assertRefused(wrong, 400, "invalid_request", "return_progress");
});

test("/health shows stats only to a client with the key", DEADLINE, async (context) => {
  const server = await serveModel(context, TINY, "--api-key", "secret");
  const { info, stats } = await healthOf(server, { headers: { authorization: "Bearer secret" } });
  assert.deepEqual(Object.keys(stats).sort(), [
    "batchedSteps",
    "cacheBytes",
    "encodedImages",
    "mostSequences",
    "steps",
  ]);
  assert.deepEqual([info.maxSequences, info.cacheTokens], [8, 2 * info.contextLength]);
  assert.ok(info.memory.kvCacheMax >= 2 * info.memory.kvCache && stats.cacheBytes < info.memory.kvCache);
  assert.equal((await healthOf(server)).stats, null);
});

test("a bad maxSequences or cacheTokens is refused by name, and the limits themselves load", DEADLINE, async () => {
  const attempt = async (options) => {
    const engine = await load(TINY.path, { route: "cpu", threads: 1, contextLength: 128, ...options });
    await engine.dispose();
    return [engine.info.maxSequences, engine.info.cacheTokens];
  };
  for (const [param, values] of Object.entries({ maxSequences: [0, 65, 1.5, "8"], cacheTokens: [0, 127, -1, "all"] })) {
    for (const value of values) {
      const expected = { name: "SamebitError", code: "invalid_option", param, message: new RegExp(param) };
      await assert.rejects(attempt({ [param]: value }), expected, `${param}: ${value}`);
    }
  }
  assert.deepEqual(await attempt({ maxSequences: 64, cacheTokens: 128 }), [64, 128]);
  assert.deepEqual(await attempt({ maxSequences: null, cacheTokens: null }), [8, 256]);

  for (const [options, name] of [
    [{ maxSequences: 0 }, /max-?sequences/i],
    [{ maxSequences: 65 }, /max-?sequences/i],
    [{ contextLength: 128, cacheTokens: 127 }, /cache-?tokens/i],
  ]) {
    const flags = asFlags({ prompt: "hi", route: "cpu", ...options });
    const { status, stderr } = await run(SAMEBIT, ["run", TINY.path, ...flags]);
    assert.notEqual(status, 0);
    assert.match(stderr, name);
  }
});
