// `samebit/prompt-api`, in a page, as the API's explainer describes it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { folder } from "./model-files.mjs";
import { useStages } from "./stage.mjs";
import { biasOf, TINY, until } from "./support.mjs";

const { startStage } = useStages();
const FILES = folder("tiny");
/** The tiny model's answers would otherwise end at random. */
const DEFAULTS = {
  max_tokens: 10,
  ignore_eos: true,
  temperature: 0,
  logit_bias: await biasOf(TINY, { "<think>": -100 }),
};

/** The page gets `LanguageModel`, and `nameOf`, which says how a promise ends. */
async function stageWith(context, options = {}, files = FILES) {
  const stage = await startStage(context);
  const install = async ([source, options]) => {
    const { createLanguageModel } = await import("/samebit/prompt-api.js");
    Object.assign(globalThis, { source, options, createLanguageModel });
    Object.defineProperty(globalThis, "LanguageModel", { value: createLanguageModel(source, options) });
    globalThis.nameOf = (promise) =>
      promise.then(
        () => "no error",
        (error) => error.name ?? error,
      );
  };
  await stage.page.evaluate(install, [stage.host.put("m", files), { threads: 1, defaults: DEFAULTS, ...options }]);
  return stage;
}

test("availability follows the download, which the monitor reports from 0 to 1", async (context) => {
  const stage = await stageWith(context);
  assert.deepEqual(stage.host.requests, []);
  const availability = (options) => stage.page.evaluate((options) => LanguageModel.availability(options), options);
  assert.equal(await availability(), "downloadable");
  assert.equal(await availability({ expectedInputs: [{ type: "audio" }] }), "unavailable");
  assert.equal(await stage.page.evaluate(() => createLanguageModel("/models/bert/").availability()), "unavailable");

  const stall = stage.host.stallAt(150_000);
  const created = stage.page.evaluate(async () => {
    const reports = [];
    const monitor = (target) =>
      target.addEventListener("downloadprogress", (event) => reports.push(event.loaded / event.total));
    globalThis.session = await LanguageModel.create({ monitor });
    return [session instanceof LanguageModel, reports];
  });
  await until(() => stall.reached);
  assert.equal(await availability(), "downloading");
  stall.resume();
  const [isInstance, reports] = await created;
  assert.ok(isInstance && reports.length > 2 && reports[0] === 0 && reports.at(-1) === 1);
  assert.deepEqual(
    reports,
    [...new Set(reports)].sort((a, b) => a - b),
  );
  assert.equal(await availability(), "available");
  await stage.page.evaluate(() => session.destroy());
  await stage.untilNoWorkers();
});

test("a session is a chat: it streams, appends, continues a prefix, clones and counts", async (context) => {
  const stage = await stageWith(context);
  const [got, expected] = await stage.page.evaluate(async () => {
    const engine = await load(source, { ...options, shared: true });
    const messages = [{ role: "system", content: "the cat" }];
    const session = await LanguageModel.create({ initialPrompts: messages });
    const chat = async (...more) => {
      messages.push(...more);
      const { choices } = await engine.chat.completions.create({ messages, reasoning_effort: "none" });
      const prefix = more.at(-1).prefix ? messages.pop().content : "";
      messages.push({ role: "assistant", content: prefix + choices[0].message.content });
      return choices[0].message.content;
    };
    const user = (content) => ({ role: "user", content });
    const prefixed = [user("on"), { role: "assistant", content: "a hat", prefix: true }];
    // These are not awaited one by one, since a session queues its calls.
    const queued = [
      session.prompt("sat"),
      session.append([
        {
          role: "user",
          content: [
            { type: "text", value: "a" },
            { type: "text", value: " hat" },
          ],
        },
      ]),
      Array.fromAsync(session.promptStreaming("the")).then((pieces) => pieces.length > 1 && pieces.join("")),
      session.prompt(prefixed),
    ];
    const got = await Promise.all(queued);
    const expected = [
      await chat(user("sat")),
      undefined,
      await chat(user("a hat"), user("the")),
      await chat(...prefixed),
    ];

    const closed = { add_generation_prompt: false, continue_final_message: false, reasoning_effort: "none" };
    got.push(
      session.contextUsage,
      session.contextUsage + (await session.measureContextUsage("cat")),
      session.contextWindow,
    );
    const withNext = { messages: [...messages, user("cat")], reasoning_effort: "none" };
    expected.push(await engine.chat.count({ messages, ...closed }), await engine.chat.count(withNext), 512);
    const clone = await session.clone();
    await session.prompt("a");
    session.destroy();
    got.push(await clone.prompt("cat"), await nameOf(session.prompt("a")));
    expected.push(await chat(user("cat")), "AbortError");
    return [got, expected];
  });
  assert.deepEqual(got, expected);
  assert.equal(stage.page.workers().length, 1);
});

test("an overflow drops old turns and keeps the initial prompts; too long a prompt drops nothing", async (context) => {
  const stage = await stageWith(context, { contextLength: 256 });
  const found = await stage.page.evaluate(async () => {
    const initialPrompts = [{ role: "user", content: "the cat sat on a hat ".repeat(12) }];
    const session = await LanguageModel.create({ initialPrompts });
    const initial = session.contextUsage;
    const afterDrops = [];
    session.oncontextoverflow = () => afterDrops.push(session.contextUsage);
    for (let turn = 0; turn < 12; turn++) await session.prompt("a hat");
    const usage = session.contextUsage;
    const { name, requested, quota } = await session.prompt("a hat ".repeat(200)).catch((error) => error);
    const isCounted = quota === 256 - usage && requested === (await session.measureContextUsage("a hat ".repeat(200)));
    const tooLong = LanguageModel.create({ initialPrompts: [{ role: "system", content: "a hat ".repeat(200) }] });
    return { initial, afterDrops, refusals: [name, isCounted, session.contextUsage === usage, await nameOf(tooLong)] };
  });
  assert.ok(found.afterDrops.length > 1 && found.afterDrops.every((usage) => usage >= found.initial && usage <= 128));
  assert.deepEqual(found.refusals, ["QuotaExceededError", true, true, "QuotaExceededError"]);
});

test("responseConstraint holds the answer, and mistakes get the explainer's exceptions", async (context) => {
  const stage = await stageWith(context, { defaults: { ...DEFAULTS, max_tokens: 30, seed: 1 } });
  const { answers, counts, errors } = await stage.page.evaluate(async () => {
    const session = await LanguageModel.create({ samplingMode: "creative" });
    const held = (responseConstraint, more) =>
      session.clone().then((clone) => clone.prompt("a", { responseConstraint, ...more }));
    const schema = { enum: [{ rating: 1 }, { rating: 2 }] };
    const measure = (options) => session.measureContextUsage("a", options);
    const omitted = { responseConstraint: schema, omitResponseConstraintInput: true };
    const mistakes = {
      TypeError: [
        held("json"),
        held(undefined, { omitResponseConstraintInput: true }),
        session.prompt([
          { role: "user", content: "a" },
          { role: "system", content: "a" },
        ]),
        session.prompt([{ role: "tool", content: "a" }]),
        LanguageModel.create({ samplingMode: "creative", topK: 3 }),
      ],
      SyntaxError: [held(/\d{99}/), session.prompt([{ role: "user", content: "a", prefix: true }])],
      RangeError: [LanguageModel.create({ temperature: -1, topK: 3 })],
      NotSupportedError: [
        held({ type: "array", uniqueItems: true }),
        session.prompt([{ role: "user", content: [{ type: "image", value: new Blob() }] }]),
        LanguageModel.create({ expectedOutputs: [{ type: "audio" }] }),
      ],
      NetworkError: [createLanguageModel("/models/absent/").create()],
    };
    const named = Object.entries(mistakes).flatMap(([name, calls]) =>
      calls.map(async (call) => [name, await nameOf(call)]),
    );
    return {
      answers: [await held(schema), await held(/^\d{3}\/[\w-]$/), await held(/ab/i)],
      counts: [await measure(), await measure(omitted), await measure({ responseConstraint: schema })],
      errors: await Promise.all(named),
    };
  });
  assert.ok([1, 2].includes(JSON.parse(answers[0]).rating));
  assert.match(`${answers[1]} ${answers[2].toLowerCase()}`, /^\d{3}\/[\w-] ab$/);
  assert.ok(counts[0] === counts[1] && counts[1] < counts[2]);
  assert.deepEqual(
    errors.filter(([expected, got]) => expected !== got),
    [],
  );
});

test("an abort rejects with its reason, and leaves nothing in the session", async (context) => {
  const stage = await stageWith(context, { defaults: { ...DEFAULTS, max_tokens: 400 } });
  const outcomes = await stage.page.evaluate(async () => {
    const [life, running, queued] = [1, 2, 3].map(() => new AbortController());
    const session = await LanguageModel.create({ signal: life.signal });
    const reader = session.promptStreaming("a", { signal: running.signal }).getReader();
    const behind = nameOf(session.prompt("a", { signal: queued.signal }));
    queued.abort("queued");
    const outcomes = [await behind];
    await reader.read();
    running.abort("running");
    outcomes.push(await nameOf(reader.closed));
    for await (const _ of session.promptStreaming("a")) break;
    await session.append([]);
    outcomes.push(session.contextUsage);
    const last = nameOf(session.prompt("a"));
    life.abort("life");
    return [...outcomes, await last];
  });
  assert.deepEqual(outcomes, ["queued", "running", 0, "life"]);
  await stage.untilNoWorkers();
});

test("a tool is run, and its result reaches the next request", async (context) => {
  // The model has to call at every chance, so the limit on rounds ends the loop.
  const config = Buffer.from(FILES["config.json"].toString().replace('embeddings": 512', 'embeddings": 4096'));
  const chatTemplate = `${readFileSync("tests/js/tool-template.jinja", "utf8")}</think>`;
  const defaults = { temperature: 0, max_tokens: 200, tool_choice: "required", parallel_tool_calls: false };
  const stage = await stageWith(context, { chatTemplate, defaults }, { ...FILES, "config.json": config });
  const { calls, usages } = await stage.page.evaluate(async () => {
    const calls = [];
    const usages = [];
    const inputSchema = {
      type: "object",
      properties: { on: { type: "boolean" } },
      required: ["on"],
      additionalProperties: false,
    };
    for (const result of ["", "the cat sat on a hat"]) {
      const execute = async (input) => calls.push(input) && result;
      const session = await LanguageModel.create({ tools: [{ name: "lamp", description: "a", inputSchema, execute }] });
      await session.prompt("a");
      usages.push(session.contextUsage);
    }
    return { calls, usages };
  });
  assert.ok(calls.length === 16 && calls.every(({ on }) => typeof on === "boolean"), JSON.stringify([calls, usages]));
  assert.notEqual(usages[0], usages[1]);
});

test("a page that does not import it fetches none of it", async (context) => {
  const stage = await startStage(context);
  await stage.attempt("/models/tiny/");
  const fetched = await stage.page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  assert.ok(fetched.some((url) => url.endsWith("/index.js")) && !fetched.some((url) => url.includes("prompt-api")));
});
