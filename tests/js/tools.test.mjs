// Tool calls, through the official client and on the wire.

import assert from "node:assert/strict";
import { copyFile, mkdtemp, readdir, symlink } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { test } from "node:test";
import { exerciseForcedCalls, exerciseLoop } from "./openai-tools.mjs";
import { generated, loadIn, postersOf, replyOf, SMOLLM2, serveModel, useChromium } from "./routes.mjs";
import { assertValid, LAMP, named } from "./schemas.mjs";
import { CHAT, ENDLESS, events, FULL, RAW, tokenId } from "./support.mjs";

const [PLAIN, QWEN] = [generated("tiny"), generated("qwen2")];
const SCHEMAS = { lamp: LAMP, stop: { type: "object", maxProperties: 0 } };
const TOOLS = [
  { type: "function", function: { name: "lamp", parameters: LAMP, strict: true } },
  { type: "function", function: { name: "stop" } },
];
const chromium = useChromium();
const posters = postersOf(chromium);

const USER = { role: "user", content: "the cat" };
const ask = (more) => ({ messages: [USER], tools: TOOLS, seed: 1, max_tokens: 1000, ...more });
const [OPENER, CLOSER, END] = await Promise.all(
  ["<tool_call>", "</tool_call>", "<|im_end|>"].map((token) => tokenId(QWEN.path, token)),
);
const SEEDS = Array.from({ length: 12 }, (_, seed) => seed);

async function withToolTemplate(model) {
  const path = await mkdtemp(join(chromium.scratch, "model-"));
  for (const file of await readdir(model.path)) await symlink(resolve(model.path, file), join(path, file));
  await copyFile("tests/js/tool-template.jinja", join(path, "chat_template.jinja"));
  return { path, source: `/scratch/${basename(path)}/` };
}

async function exerciseServed(context, model, exercise) {
  const { url } = await serveModel(context, model);
  return exercise({ baseURL: `${url}/v1` });
}

/** Runs one of the client's exercises against `serve` and in a page, which must come to the same. */
async function exerciseBoth(context, model, exercise) {
  const served = await exerciseServed(context, model, exercise);
  const engine = await loadIn(await chromium.openPage(context), model);
  const inPage = async ({ fetch }, name) => (await import("/tests/openai-tools.mjs"))[name]({ fetch });
  assert.deepEqual(await engine.evaluate(inPage, exercise.name), served);
  return served;
}

test("runTools with a forced call, and parse with zod, work on the real model's own template", async (context) => {
  const runExercise = FULL ? exerciseBoth : exerciseServed;
  const results = await runExercise(context, SMOLLM2, exerciseForcedCalls);
  const { named, required, parsed } = results;
  context.diagnostic(JSON.stringify([named.received, parsed]));
  assert.deepEqual([named.roles, named.finishes, named.received.length], ["user assistant tool", ["tool_calls"], 1]);
  assert.deepEqual([results.namedStreamed, results.parsedCall], [named, named.received[0]]);
  assert.deepEqual([required.roles, required.received.length], ["user assistant tool assistant tool", 2]);
  assert.equal(results.auto, "length");
  assert.deepEqual([Object.keys(parsed), results.parsedStreamed], [["name", "age", "pet"], parsed]);
  assert.equal(results.cut, "LengthFinishReasonError");
});

test("the runTools loop calls a function, and the real model answers from its result", async (context) => {
  const { whole, streamed, choices } = await exerciseBoth(context, await withToolTemplate(SMOLLM2), exerciseLoop);
  context.diagnostic(JSON.stringify(whole));
  assert.deepEqual(choices, ["required", "auto", "required", "auto"]);
  assert.deepEqual([whole.roles, whole.finishes], ["user assistant tool assistant", ["tool_calls", "stop"]]);
  assert.match(whole.answer, /37/);
  assert.deepEqual(streamed, whole);
});

/** Holds a stream to OpenAI's shape, and puts its choice together as a client would. */
async function gather(response) {
  const data = await events(response);
  assert.equal(data.pop(), "[DONE]");
  const choices = data.map((text) => JSON.parse(text).choices[0]);
  assert.ok(choices[0].delta.role === "assistant" && choices.slice(0, -1).every((choice) => !choice.finish_reason));
  const calls = [];
  for (const { index, ...delta } of choices.flatMap(({ delta }) => delta.tool_calls ?? [])) {
    if (index === calls.length) {
      calls.push({ ...delta, function: { arguments: "", ...delta.function } });
      continue;
    }
    // Clients join every string that they are sent, so a name must come only once.
    assert.ok(index === calls.length - 1 && !delta.id && !delta.function.name, JSON.stringify(delta));
    assert.equal(typeof delta.function.arguments, "string");
    calls[index].function.arguments += delta.function.arguments;
  }
  const content = choices.map(({ delta }) => delta.content ?? "").join("");
  return { message: { content, tool_calls: calls }, finish_reason: choices.at(-1).finish_reason };
}

/** Sends a request whole and streamed, and returns what both gave. */
async function answer(send, body) {
  const summary = ({ message: { content, tool_calls: calls = [] }, finish_reason: finish }) => {
    assert.ok(calls.every(({ id, type }) => typeof id === "string" && id && type === "function"));
    assert.equal(new Set(calls.map(({ id }) => id)).size, calls.length);
    return { content: content ?? "", calls: calls.map((call) => call.function), finish };
  };
  const [choice] = (await replyOf(send(CHAT, body))).choices;
  assert.notDeepEqual(choice.message.tool_calls, []);
  if (choice.message.tool_calls) assert.notEqual(choice.message.content, "", "no text beside a call is null");
  assert.deepEqual(summary(await gather(await send(CHAT, { ...body, stream: true }))), summary(choice));
  return summary(choice);
}

/** Returns the names that were called. */
function assertOnlyCalls({ content, calls, finish }) {
  assert.deepEqual([content, finish], ["", "tool_calls"]);
  for (const call of calls) assertValid(SCHEMAS[call.name], call.arguments);
  return calls.map(({ name }) => name);
}

for (const [name, open] of Object.entries(posters)) {
  test(`parallel calls stream with rising indexes and distinct ids, from ${name}`, async (context) => {
    const send = await open(context, await withToolTemplate(QWEN), 2048);
    const [called, fields] = [[], { tool_choice: "required", logit_bias: { [CLOSER]: 100, [END]: 4 } }];
    for (const seed of SEEDS) called.push(assertOnlyCalls(await answer(send, ask({ ...fields, seed }))));
    assert.deepEqual([...new Set(called.flat())].sort(), ["lamp", "stop"]);
    assert.ok(called.every((names) => names.length > 0) && called.some((names) => names.length > 1), `${called}`);
  });

  test(`malformed tools, choices and histories are refused by ${name}`, async (context) => {
    const send = await open(context, await withToolTemplate(QWEN), 2048);
    const tool = (fields) => ({ tools: [{ type: "function", function: fields }] });
    const call = (text) => ({ id: "a", type: "function", function: { name: "lamp", arguments: text } });
    const history = (...tool_calls) => ({ messages: [USER, { role: "assistant", content: null, tool_calls }] });
    for (const [fields, param] of [
      [{ tools: {} }, "tools"],
      [tool({}), "tools"],
      [tool({ name: "lamp", parameters: 7 }), "tools"],
      [{ tools: [TOOLS[0], TOOLS[0]] }, "tools"],
      [{ tool_choice: "sometimes" }, "tool_choice"],
      [named("absent"), "tool_choice"],
      [{ tools: [], tool_choice: "required" }, "tool_choice"],
      [{ parallel_tool_calls: "yes" }, "parallel_tool_calls"],
      [history(call(7)), "messages"],
      [history({ id: "a", type: "function" }), "messages"],
    ]) {
      const response = await send(CHAT, ask({ ...fields, stream: true }));
      assert.equal(response.status, 400, JSON.stringify(fields));
      const { error } = await response.json();
      assert.ok(error.code === "invalid_request" && error.param.startsWith(param), JSON.stringify(error));
    }
    const parameters = { type: "object", properties: { ids: { type: "array", uniqueItems: true } } };
    const { error } = await (await send(CHAT, ask(tool({ name: "pick", parameters, strict: true })))).json();
    assert.ok(error?.code === "unsupported_parameter" && error.message.includes("uniqueItems"), error?.message);
    assertOnlyCalls(await answer(send, ask(named("lamp"))));
  });
}

test("tool_choice and parallel_tool_calls decide which calls a tool-aware model may make", async (context) => {
  const send = await posters.serve(context, await withToolTemplate(QWEN), 2048);
  const eager = { logit_bias: { [OPENER]: 100, [END]: -100 } };
  // Spelt out, the closer could end in the token ">\n", which only another call can follow.
  const unwilling = { logit_bias: { [OPENER]: -100, [CLOSER]: 100, [END]: 100 } };
  const called = async (fields) => assertOnlyCalls(await answer(send, ask(fields)));
  for (const seed of SEEDS.slice(0, 4)) {
    assert.equal((await called({ ...eager, seed, parallel_tool_calls: false })).length, 1);
    assert.equal((await called({ ...unwilling, seed, tool_choice: "required" })).length, 1);
    for (const name of ["lamp", "stop"]) assert.deepEqual(await called({ ...eager, seed, ...named(name) }), [name]);
  }
  for (const fields of [{ logit_bias: { [OPENER]: -100, [END]: -100 } }, { ...eager, tool_choice: "none" }]) {
    const { content, calls, finish } = await answer(send, ask({ ...fields, max_tokens: 8 }));
    assert.deepEqual([content.length > 0, calls, finish], [true, [], "length"]);
  }
});

test("text before a call is content, and a call that the limit cuts ends with length", async (context) => {
  const send = await posters.serve(context, await withToolTemplate(QWEN), 2048);
  const contents = [];
  for (const seed of SEEDS.slice(0, 4)) {
    const body = ask({ seed, logit_bias: { [OPENER]: 5, [END]: -100 }, parallel_tool_calls: false });
    const reply = await answer(send, body);
    assert.equal(assertOnlyCalls({ ...reply, content: "" }).length, 1);
    contents.push(reply.content);
  }
  assert.ok(contents.some((text) => text.length > 3) && !contents.join().includes("tool_call>"), `${contents}`);

  const { choices, usage } = await replyOf(send(CHAT, ask(named("lamp"))));
  const whole = choices[0].message.tool_calls[0].function.arguments;
  const partial = [];
  for (let max_tokens = 1; max_tokens < usage.completion_tokens - 3; max_tokens += 3) {
    const { content, calls, finish } = await answer(send, ask({ ...named("lamp"), max_tokens }));
    assert.deepEqual([content, finish], ["", "length"]);
    partial.push(...calls.map((call) => call.arguments));
  }
  assert.ok(partial.every((text) => whole.startsWith(text)) && new Set(partial).size > 3, `${partial}`);
});

const SECOND_TURN = (level, result) => [
  USER,
  {
    role: "assistant",
    content: null,
    tool_calls: [{ id: "a", type: "function", function: { name: "lamp", arguments: `{"z":"\\"é","level":${level}}` } }],
  },
  { role: "tool", tool_call_id: "a", content: result },
];

test("a call and its result reach the template as an object and as text", async (context) => {
  const send = await posters.serve(context, await withToolTemplate(QWEN), 2048);
  const call = '<tool_call>\n{"name": "lamp", "arguments": {"z": "\\"é", "level": 3}}\n</tool_call>';
  const turns = ["user\nthe cat", `assistant\n${call}`, "user\nThe function says: done"];
  const prompt = `${turns.map((turn) => `<|im_start|>${turn}<|im_end|>\n`).join("")}<|im_start|>assistant\n`;
  const firstToken = async (path, body) => {
    const { choices, usage } = await replyOf(send(path, { temperature: 0, max_tokens: 1, logprobs: true, ...body }));
    return [usage.prompt_tokens, choices[0].logprobs.content[0]];
  };
  const expected = await firstToken(RAW, { prompt });
  for (const result of ["done", [{ type: "text", text: "done" }]])
    assert.deepEqual(await firstToken(CHAT, { messages: SECOND_TURN(3, result) }), expected);
});

test("a template without tools makes one forced call, and reads a second turn", async (context) => {
  const send = await posters.serve(context, PLAIN, 2048);
  const called = async (fields) =>
    assertOnlyCalls(await answer(send, ask({ ...fields, chat_template_kwargs: { enable_thinking: false } }))).join();
  const required = new Set();
  for (const seed of SEEDS) required.add(await called({ tool_choice: "required", seed }));
  assert.deepEqual([...required].sort(), ["lamp", "stop"]);
  for (const name of ["lamp", "stop"])
    assert.equal(await called({ ...named(name), messages: SECOND_TURN(3, "") }), name);

  const replies = new Set();
  for (const messages of [SECOND_TURN(3, "done"), SECOND_TURN(4, "done"), SECOND_TURN(3, "gone")]) {
    const body = ask({ messages, tool_choice: "none", max_tokens: 4, ignore_eos: true, logprobs: true });
    const [{ message, logprobs }] = (await replyOf(send(CHAT, body))).choices;
    assert.equal(message.tool_calls, undefined);
    replies.add(JSON.stringify(logprobs));
  }
  assert.equal(replies.size, 3, "the model sees both the arguments and the result");
});

test("a stream from engine.fetch outlives garbage collection while its body is being read", async (context) => {
  const page = await chromium.openPage(context);
  // Behind an endless request, the stream is sure to be waiting when the collector runs.
  const start = async ({ chat, fetch }, [path, endless]) => {
    const hog = new AbortController();
    chat.completions.create(endless, { signal: hog.signal }).catch(() => {});
    const body = JSON.stringify({ ...endless, n: 1, max_tokens: 8, stream: true });
    return { hog, text: (await fetch(path, { method: "POST", body })).text() };
  };
  const waiting = await (await loadIn(page, PLAIN, { contextLength: 30_000, maxSequences: 1 })).evaluateHandle(start, [
    CHAT,
    ENDLESS,
  ]);
  // It is a minor collection that lets go of a stream's wrapper, and only fresh garbage brings one about.
  await page.evaluate(() => Array.from({ length: 2000 }, () => Array(5000).fill(0.5)).length);
  for (let round = 0; round < 3; round++) await page.requestGC();
  const text = await waiting.evaluate(({ hog, text }) => hog.abort() ?? text);
  assert.equal((await gather(new Response(text))).finish_reason, "length");
});
