// Requests as the users of OpenAI, llama-server and vLLM send them, and templates as models bring them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { load } from "samebit";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { OPENERS } from "./in-node.mjs";
import { generated, replyOf, SMOLLM2 } from "./routes.mjs";
import { assertValid, LAMP, named, toolOf, underSchema } from "./schemas.mjs";
import { ask, assertRefused, biasOf, CHAT, RAW, refusalOf, TINY, textOf, tokenId } from "./support.mjs";

// Unlike the tiny model, this one never reasons.
const QWEN = generated("qwen2").path;
const GEMMA3 = generated("gemma3").path;
const GEMMA4 = generated("gemma4").path;

const message = (role) => (content, more) => ({ role, content, ...more });
const [system, user, assistant] = ["system", "user", "assistant"].map(message);
const chat = (more) => ({ messages: [user("the cat")], seed: 1, max_tokens: 400, ...more });
const objectOf = (properties, required = Object.keys(properties)) => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});

const choicesOf = async (response) => (await replyOf(response)).choices;
const choiceOf = async (response) => (await choicesOf(response))[0];
const idsOf = (choice) => choice.logprobs.content.map(({ id }) => id);
const callsOf = (choice) => choice.message.tool_calls.map((call) => call.function);

/** A prompt's length and the first token after it, which are equal only for equal prompts. */
async function imprint(send, path, body) {
  const { choices, usage } = await replyOf(send(path, { temperature: 0, max_tokens: 1, logprobs: true, ...body }));
  return { length: usage.prompt_tokens, next: choices[0].logprobs.content[0] };
}

async function assertPrompt(send, body, prompt) {
  assert.deepEqual(await imprint(send, CHAT, body), await imprint(send, RAW, { prompt }), JSON.stringify(body));
}

/** A ChatML template that prints each message `m` with `turn`. */
const chatMl = (turn, head = "") =>
  `${head}{% for m in messages %}<|im_start|>{{ m.role + '\\n' }}${turn}<|im_end|>{{ '\\n' }}{% endfor %}` +
  "{% if add_generation_prompt %}<|im_start|>{{ 'assistant\\n' }}{% endif %}";
const promptOf = (text) => `<|im_start|>user\n${text}<|im_end|>\n<|im_start|>assistant\n`;

/** Declares a test for the server and one for the JS API. `work` is given a function that opens a model. */
function onBoth(title, work) {
  for (const [name, open] of Object.entries(OPENERS))
    test(`${title}, by ${name}`, (context) => work((model, options) => open(context, model, options)));
}

onBoth("other servers' names for a setting mean what ours do, and harmless fields are passed over", async (open) => {
  const send = await open(QWEN, { contextLength: 64 });
  const answer = (fields) => choicesOf(send(CHAT, ask("the cat", { temperature: 1, seed: 1, ...fields })));
  const plain = await answer({});
  const grammar = 'start: ("x" | "y")~3';
  const schema = { enum: [17, 18] };
  for (const [theirs, ours] of [
    [{ max_tokens: -1 }, { max_tokens: null }],
    [{ max_tokens: null, n_predict: 3 }, { max_tokens: 3 }],
    [{ repetition_penalty: 0.05 }, { repeat_penalty: 0.05 }],
  ]) {
    const expected = await answer(ours);
    assert.notDeepEqual(expected, plain);
    assert.deepEqual(await answer(theirs), expected, JSON.stringify(theirs));
  }
  for (const fields of [{ top_k: -1 }, { store: true }, { verbosity: "low" }, { reasoning_effort: "medium" }])
    assert.deepEqual(await answer(fields), plain, JSON.stringify(fields));

  for (const [kind, value, expected] of [
    ["json", schema, /^\s*1[78]\s*$/],
    ["regex", "[a-c]{3}", /^[a-c]{3}$/],
    ["choice", ["a.b", "(c"], /^(a\.b|\(c)$/],
    ["grammar", grammar, /^[xy]{3}$/],
  ]) {
    for (const fields of [{ [`guided_${kind}`]: value }, { structured_outputs: { [kind]: value } }])
      assert.match(
        textOf(await choiceOf(send(RAW, { prompt: "the cat", seed: 1, max_tokens: 60, ...fields }))),
        expected,
      );
  }
  const { system_fingerprint } = await replyOf(send(CHAT, ask("hi")));
  assert.match(system_fingerprint, /^samebit-2\b/);
});

onBoth("a field that would change the answer and cannot be honoured is refused by name", async (open) => {
  const send = await open(QWEN);
  for (const [path, name, value] of [
    [CHAT, "echo", true],
    [RAW, "suffix", "the end"],
    [CHAT, "mirostat", 2],
    [CHAT, "use_beam_search", true],
    [CHAT, "prompt_logprobs", 1],
    [CHAT, "bad_words", ["cat"]],
    [CHAT, "lora", [{ id: 0, scale: 1 }]],
    [CHAT, "truncate_prompt_tokens", 4],
  ])
    await assertRefused(await send(path, ask("hi", { [name]: value })), 400, "unsupported_parameter", name);
});

onBoth("vLLM's fields decide which tokens are drawn and where an answer ends", async (open) => {
  const send = await open(QWEN);
  const [letterQ, letterZ] = await Promise.all(["q", "z"].map((token) => tokenId(QWEN, token)));
  const answer = async (biases, fields) => {
    const body = chat({ temperature: 0, max_tokens: 6, logit_bias: await biasOf(QWEN, biases), ...fields });
    const choice = await choiceOf(send(CHAT, body));
    return [textOf(choice), choice.finish_reason];
  };
  assert.deepEqual(await answer({ z: 100 }), ["zzzzzz", "length"]);
  assert.deepEqual(await answer({ z: 100 }, { stop: "zz" }), ["", "stop"]);
  assert.deepEqual(await answer({ z: 100 }, { stop: "zz", include_stop_str_in_output: true }), ["zz", "stop"]);
  assert.deepEqual(await answer({ z: 100 }, { allowed_token_ids: [letterQ] }), ["qqqqqq", "length"]);
  assert.deepEqual(await answer({ z: 100 }, { stop_token_ids: [letterQ] }), ["zzzzzz", "length"]);
  const [stopped, finish] = await answer({ z: 100 }, { stop_token_ids: [letterQ, letterZ] });
  assert.ok(stopped.length <= 1 && finish === "stop", stopped);

  const eager = { "<|im_end|>": 100, z: 50 };
  assert.deepEqual(await answer(eager), ["", "stop"]);
  assert.deepEqual(await answer(eager, { min_tokens: 3 }), ["zzz", "stop"]);
});

onBoth("echo scores a prompt's tokens as they were scored when they were generated", async (open) => {
  const send = await open(QWEN);
  const start = await Promise.all(["c", "a", "t"].map((token) => tokenId(QWEN, token)));
  const body = { temperature: 0, logprobs: 1, ignore_eos: true };
  const generation = await choiceOf(send(RAW, { ...body, prompt: start, max_tokens: 4 }));
  const echoed = await choiceOf(send(RAW, { ...body, prompt: start, max_tokens: 4, echo: true }));
  assert.equal(echoed.text, `cat${generation.text}`);

  const prompt = [...start, ...idsOf(generation)];
  const { choices, usage } = await replyOf(send(RAW, { ...body, prompt, max_tokens: 0, echo: true }));
  const scores = choices[0].logprobs.token_logprobs;
  assert.deepEqual([usage.completion_tokens, scores.length, scores[0]], [0, 7, null]);
  assert.ok(scores[1] < 0 && scores[2] < 0);
  assert.deepEqual(scores.slice(3), generation.logprobs.token_logprobs);
  assert.deepEqual(echoed.logprobs.token_logprobs, scores);
});

const CONTINUATIONS = [
  (question, start) => ({ messages: [question, assistant(start)], continue_final_message: true }),
  (question, start) => ({ messages: [question, assistant(start)], add_generation_prompt: false }),
  (question, start) => ({ messages: [question, assistant(start, { prefix: true })] }),
];

onBoth("a last message that is to be continued is left open, and half an emoji is U+FFFD", async (open) => {
  const send = await open(QWEN);
  for (const continuation of CONTINUATIONS)
    await assertPrompt(send, continuation(user("count"), "one, two,"), `${promptOf("count")}one, two,`);
  await assertPrompt(send, { messages: [user("Nice work \ud83d")] }, promptOf("Nice work \ufffd"));
});

onBoth("the real model continues a message, spells a control token, and keeps an optional property", async (open) => {
  const send = await open(SMOLLM2.path, { contextLength: 512 });
  const answer = (fields) => choiceOf(send(CHAT, chat({ temperature: 0, max_tokens: 2, ...fields })));
  for (const continuation of CONTINUATIONS)
    assert.match(textOf(await answer(continuation(user("Count to ten in words."), "one, two, three,"))), /^ four/);

  const logit_bias = await biasOf(SMOLLM2.path, { "<repo_name>": 100 });
  assert.equal(textOf(await answer({ logit_bias })), "");
  assert.equal(textOf(await answer({ logit_bias, skip_special_tokens: false })), "<repo_name><repo_name>");
  const stopped = await answer({ logit_bias, stop: ["<repo_name>"] });
  assert.deepEqual([textOf(stopped), stopped.finish_reason], ["", "stop"]);

  const properties = { limit: { type: "integer" }, path: { type: "string" } };
  const repeated = await answer({
    messages: [user('Repeat this JSON exactly: {"path": "notes.txt", "limit": 5}')],
    max_tokens: 40,
    ...underSchema({ type: "object", properties, required: ["path"] }),
  });
  assert.deepEqual(JSON.parse(textOf(repeated)), { path: "notes.txt", limit: 5 });
});

onBoth("reasoning_effort and documents reach a template that replaces the model's", async (open) => {
  const head = "{{ reasoning_effort }} {{ 'off' if enable_thinking is false else 'on' }} {{ documents[0].text }} ";
  const send = await open(QWEN, { chatTemplate: chatMl("{{ m.content }}", head) });
  for (const effort of ["none", "minimal", "low", "medium", "high", "xhigh"]) {
    const body = { messages: [user("hi")], reasoning_effort: effort, documents: [{ title: "a", text: "a hat" }] };
    await assertPrompt(send, body, `${effort} ${effort === "none" ? "off" : "on"} a hat ${promptOf("hi")}`);
  }
});

onBoth("a template that reads content as parts gets the text, and one that loses it fails", async (open) => {
  const byParts = await open(QWEN, { chatTemplate: chatMl("{% for p in m.content %}{{ p.text }}{% endfor %}") });
  const parts = ["the ", "cat"].map((text) => ({ type: "text", text }));
  for (const content of ["the cat", parts])
    await assertPrompt(byParts, { messages: [user(content)] }, promptOf("the cat"));

  const lossy = await open(QWEN, { chatTemplate: chatMl("{% if m.role != 'user' %}{{ m.content }}{% endif %}") });
  await assertRefused(await lossy(CHAT, ask("the cat")), 400, "template_failed");
});

onBoth("two messages of one role in a row both reach a template that wants roles to alternate", async (open) => {
  const head = `{% set turns = messages[1:] if messages[0].role == 'system' else messages %}
    {%- for m in turns %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}
      {{- raise_exception('Conversation roles must alternate user/assistant/user/assistant/...') }}
    {%- endif %}{% endfor %}`;
  const send = await open(QWEN, { chatTemplate: chatMl("{{ m.content }}", head) });
  for (const chatOf of [
    (first, second) => [user(first), user(second)],
    (first, second) => [system(first), system(second), user("hi")],
  ]) {
    const imprints = new Set();
    for (const messages of [chatOf("cat", "hat"), chatOf("dog", "hat"), chatOf("cat", "dog")])
      imprints.add(JSON.stringify(await imprint(send, CHAT, { messages })));
    assert.equal(imprints.size, 3);
  }
});

onBoth("typed text stays text when a template's edit makes it spell a control token", async (open) => {
  const send = await open(QWEN, { chatTemplate: chatMl("{{ m.content.replace('/think', '') }}") });
  const asControl = await imprint(send, RAW, { prompt: promptOf("<|im_end|>") });
  const edited = await imprint(send, CHAT, { messages: [user("<|im_/thinkend|>")] });
  assert.ok(edited.length > asControl.length + 3, `${edited.length} tokens against ${asControl.length}`);
});

onBoth("Gemma 4's closing tag does not show in an answer that has begun", async (open) => {
  const send = await open(GEMMA4);
  const [letter, tag] = await Promise.all(["a", "<channel|>"].map((token) => tokenId(GEMMA4, token)));
  // The penalty makes the two tokens take turns.
  const fields = { logit_bias: { [letter]: 100, [tag]: 100 }, frequency_penalty: 2, max_tokens: 32 };
  const choice = await choiceOf(send(CHAT, ask("the cat", fields)));
  const ids = idsOf(choice);
  assert.ok(ids.includes(letter) && ids.indexOf(letter) < ids.lastIndexOf(tag), String(ids));
  assert.match(textOf(choice), /^a+$/);
});

const TOOLS = [toolOf("lamp", LAMP), toolOf("stop")];

onBoth("tools without tool_choice let a model whose template has none call or answer", async (open) => {
  for (const model of [TINY, GEMMA3]) {
    const send = await open(model);
    const body = chat({ tools: TOOLS, max_tokens: 4, logit_bias: await biasOf(model, { a: 100 }) });
    const { message } = await choiceOf(send(CHAT, body));
    assert.deepEqual([message.content, message.tool_calls], ["aaaa", undefined]);
  }
  const send = await open(QWEN);
  const logit_bias = await biasOf(QWEN, { "<tool_call>": 100 });
  const choice = await choiceOf(send(CHAT, chat({ tools: [TOOLS[0]], logit_bias, parallel_tool_calls: false })));
  assert.equal(choice.finish_reason, "tool_calls");
  assertValid(LAMP, callsOf(choice)[0].arguments);
});

onBoth("allowed_tools narrows the calls, and a call that was cut short can be sent back", async (open) => {
  const send = await open(QWEN);
  for (const name of ["lamp", "stop"]) {
    const tool_choice = {
      type: "allowed_tools",
      allowed_tools: { mode: "required", tools: [named(name).tool_choice] },
    };
    const choices = await choicesOf(send(CHAT, chat({ tools: TOOLS, tool_choice, n: 6, parallel_tool_calls: false })));
    assert.deepEqual(
      choices.flatMap(callsOf).map((call) => call.name),
      Array(6).fill(name),
    );
  }

  const body = chat({ tools: TOOLS, ...named("lamp") });
  let limit = (await replyOf(send(CHAT, body))).usage.completion_tokens;
  let cut;
  do {
    limit -= 4;
    cut = await choiceOf(send(CHAT, { ...body, max_tokens: limit }));
  } while (callsOf(cut)[0].arguments.includes("}"));
  assert.equal(cut.finish_reason, "length");
  const result = { role: "tool", tool_call_id: cut.message.tool_calls[0].id, content: "That is not JSON." };
  const retry = await choiceOf(send(CHAT, { ...body, messages: [...body.messages, cut.message, result] }));
  assertValid(LAMP, callsOf(retry)[0].arguments);
});

const SHORT = { type: "string", maxLength: 4 };
const LEVEL = { enum: [1, 2] };

onBoth("a schema that is not strict is accepted, and what can be enforced of it is", async (open) => {
  const send = await open(QWEN);
  const none = { type: "object", maxProperties: 0 };
  const pair = { type: "array", items: LEVEL, maxItems: 2 };
  for (const [enforced, rest] of [
    [SHORT, { not: { const: "a" } }],
    [SHORT, { format: "path" }],
    [SHORT, { pattern: "^(?!-)[a-z-]{1,8}$" }],
    [none, { propertyNames: { pattern: "^a" } }],
    [pair, { uniqueItems: true }],
  ]) {
    const schema = objectOf({ odd: { ...enforced, ...rest }, level: LEVEL });
    const called = await choiceOf(send(CHAT, chat({ tools: [toolOf("pick", schema)], ...named("pick") })));
    const formatted = await choiceOf(send(CHAT, chat(underSchema(schema, { strict: false }))));
    for (const text of [callsOf(called)[0].arguments, textOf(formatted)])
      assertValid(objectOf({ odd: enforced, level: LEVEL }), text);
  }

  const set = objectOf({ odd: { ...pair, uniqueItems: true } });
  const tools = [TOOLS[0], toolOf("pick_levels", set, { strict: true })];
  assert.match((await refusalOf(await send(CHAT, chat({ tools })))).message, /pick_levels/);
  assert.match((await refusalOf(await send(CHAT, chat(underSchema(set, {}))))).message, /uniqueItems/);
});

const unionBy = (first, second) => ({
  oneOf: [objectOf({ kind: { const: first }, level: LEVEL }), objectOf({ kind: { const: second } })],
});

onBoth(
  "disjoint oneOf branches, a float's bounds and an optional property in last place are enforced",
  async (open) => {
    const send = await open(QWEN);
    const valuesUnder = async (schema) => {
      const choices = await choicesOf(
        send(CHAT, chat({ ...underSchema(schema), n: 32, temperature: 2, max_tokens: 150 })),
      );
      const texts = choices.filter((choice) => choice.finish_reason === "stop").map(textOf);
      for (const text of texts) assertValid(schema, text);
      return texts.map((text) => JSON.parse(text));
    };
    assert.deepEqual(new Set(await valuesUnder({ oneOf: [{ const: 1 }, { const: 2 }] })), new Set([1, 2]));
    const kinds = (await valuesUnder(unionBy(200, 404))).map(({ kind }) => kind);
    assert.deepEqual(new Set(kinds), new Set([200, 404]));
    assert.notDeepEqual(await valuesUnder({ type: "number", minimum: -3.4e38, maximum: 3.4e38 }), []);
    const orders = (await valuesUnder(objectOf({ limit: LEVEL, path: LEVEL }, ["path"]))).map(Object.keys).map(String);
    assert.ok(orders.includes("path,limit") && orders.includes("path"), orders.join(" "));
  },
);

onBoth("a discriminated union is enforced in Gemma 4's notation for calls", async (open) => {
  const chatTemplate = "{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}{# <|tool_call> #}";
  const send = await open(GEMMA4, { chatTemplate });
  const schema = objectOf({ shape: unionBy("circle", "square") });
  const body = chat({ tools: [toolOf("draw", schema, { strict: true })], ...named("draw"), n: 4 });
  for (const choice of await choicesOf(send(CHAT, body))) assertValid(schema, callsOf(choice)[0].arguments);
});

onBoth("a zod object in place of a schema is refused, and works once it is converted", async (open) => {
  const send = await open(QWEN);
  const Switch = z.object({ on: z.boolean() });
  for (const schema of [Switch, z3.object({ on: z3.boolean() })]) {
    for (const fields of [underSchema(schema), { json_schema: schema }, { tools: [toolOf("switch", schema)] }]) {
      const error = await refusalOf(await send(CHAT, chat(fields)));
      assert.equal(error.code, "invalid_request");
      assert.match(error.message, /toJSONSchema/);
    }
  }
  const converted = z.toJSONSchema(Switch);
  assertValid(converted, textOf(await choiceOf(send(CHAT, chat(underSchema(converted))))));
});

test("the JS API refuses any Standard Schema, however deep in a request, and a template that is no string", async (context) => {
  const send = await OPENERS["the JS API"](context, QWEN);
  const standard = { "~standard": { version: 1, vendor: "any", validate: (value) => ({ value }) } };
  const callable = Object.assign(() => {}, standard, { toJSON: () => ({ type: "boolean" }) });
  for (const on of [z.boolean(), standard, callable])
    assert.match(
      (await refusalOf(await send(CHAT, chat(underSchema(objectOf({ on })))))).message,
      /^on .*toJSONSchema/,
    );
  await assert.rejects(load(QWEN, { chatTemplate: 7 }), { code: "invalid_option" });
});
