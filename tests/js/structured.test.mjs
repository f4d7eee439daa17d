// response_format, json_schema, regex and grammar.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import {
  assertSameOnEveryRoute,
  generated,
  loadIn,
  postersOf,
  replyOf,
  SMOLLM2,
  serveModel,
  useChromium,
} from "./routes.mjs";
import { assertValid, judge, LAMP, underSchema } from "./schemas.mjs";
import { ask, assertRefused, biasOf, CHAT, events, FULL, post, RAW, refusalOf, textOf, tokenId } from "./support.mjs";

const TINY = generated("tiny");
const SUM = 'start: term ("+" term)~1..3\nterm: DIGIT | "(" DIGIT "*" DIGIT ")"\nDIGIT: /[0-9]/';
const chromium = useChromium();
const posters = postersOf(chromium);

// Unless it is told not to, the tiny model may begin to reason, and its random weights would never stop.
const toTheEnd = (more) =>
  ask("the cat", { ignore_eos: false, max_tokens: 300, chat_template_kwargs: { enable_thinking: false }, ...more });
const range = (length) => Array.from({ length }, (_, index) => index);

/** A request's fields, and a check of the text that they lead to. */
const CONSTRAINTS = [
  [underSchema(LAMP), (text) => assertValid(LAMP, text)],
  [{ json_schema: LAMP }, (text) => assertValid(LAMP, text)],
  [{ regex: "(ü|東|😀){2}-[a-f]{3,5}" }, (text) => assert.match(text, /^(ü|東|😀){2}-[a-f]{3,5}$/u)],
  [{ grammar: SUM }, (text) => assert.match(text, /^(\d|\(\d\*\d\))(\+(\d|\(\d\*\d\))){1,3}$/)],
];

test("the real model's replies to schemas pass ajv, and nine in ten come to an end", async (context) => {
  const cases = JSON.parse(await readFile("tests/fixtures/schemas.json"));
  const asked = FULL ? cases : cases.filter((_, index) => index % 3 === 0);
  const seeds = FULL ? [1, 2, 3] : [1];
  const replies = asked.length * seeds.length;
  const { url } = await serveModel(context, SMOLLM2);
  const [faults, cut] = [[], []];
  let tokens = 0;
  for (const { name, prompt, schema } of asked) {
    const faultIn = judge(schema);
    for (const seed of seeds) {
      const messages = [{ role: "user", content: `${prompt} Answer in JSON.` }];
      const body = { messages, seed, temperature: 0.7, max_tokens: 200, ...underSchema(schema) };
      const { choices, usage, error } = await (await post(url + CHAT, body)).json();
      const fault = error?.message ?? (choices[0].finish_reason === "stop" && faultIn(textOf(choices[0])));
      if (fault) faults.push(`${name} at seed ${seed}: ${fault}`);
      if (choices?.[0].finish_reason !== "stop") cut.push(`${name} at seed ${seed}`);
      tokens += usage?.completion_tokens ?? 0;
    }
  }
  context.diagnostic(
    `${replies - cut.length} of ${replies} ended in stop, in ${tokens} tokens; not: ${cut.join(", ")}`,
  );
  assert.deepEqual([cases.length, faults], [30, []]);
  assert.ok(cut.length <= replies / 10);
});

test("json_object has the real model answer with an object, though it was asked for prose", async (context) => {
  const send = await posters.serve(context, SMOLLM2);
  const body = ask("Maria is 34. Give her name and age.", { ignore_eos: false, max_tokens: 100 });
  assert.doesNotMatch(textOf((await replyOf(send(CHAT, body))).choices[0]), /^\s*{/);
  const [choice] = (await replyOf(send(CHAT, { ...body, response_format: { type: "json_object" } }))).choices;
  assert.equal(choice.finish_reason, "stop", textOf(choice));
  assertValid({ type: "object" }, textOf(choice));
});

test("every kind of constraint holds on both endpoints, for each choice, streamed or not", async (context) => {
  const send = await posters.serve(context, TINY);
  for (const path of [CHAT, RAW]) {
    for (const [fields, check] of CONSTRAINTS) {
      const body = toTheEnd({ ...fields, temperature: 1, seed: 1, n: 4 });
      const { choices } = await replyOf(send(path, body));
      for (const choice of choices) {
        assert.equal(choice.finish_reason, "stop", textOf(choice));
        check(textOf(choice));
      }
      assert.ok(new Set(choices.map(textOf)).size > 1);

      const streamed = ["", "", "", ""];
      for (const data of (await events(await send(path, { ...body, stream: true }))).slice(0, -1))
        for (const { index, delta, text } of JSON.parse(data).choices) streamed[index] += delta?.content ?? text ?? "";
      assert.deepEqual(streamed, choices.map(textOf));
    }
  }
});

test("the mask outweighs a bias and comes before the filters, and white space is bounded", async (context) => {
  const send = await posters.serve(context, TINY);
  const bias = (...tokens) => biasOf(TINY.path, Object.fromEntries(tokens.map((token) => [token, 100])));
  // Ġ, Ċ and ĉ are a space, a line feed and a tab.
  const pulls = [await bias("<|im_end|>"), await bias("z", "<|im_start|>"), await bias("Ġ", "Ċ", "ĉ")];
  for (const logit_bias of pulls) {
    for (const sampling of [{}, { temperature: 1, top_k: 1 }, { temperature: 2, top_p: 0.01, min_p: 0.9 }]) {
      const body = toTheEnd({ ...underSchema(LAMP), ...sampling, logit_bias, seed: 1, max_tokens: 480 });
      const [choice] = (await replyOf(send(CHAT, body))).choices;
      assert.equal(choice.finish_reason, "stop", textOf(choice));
      assertValid(LAMP, textOf(choice));
    }
  }
});

test("a reply that the limit cuts ends with length, and the next request is free of the constraint", async (context) => {
  const send = await posters.serve(context, TINY);
  const answer = async (body) => (await replyOf(send(CHAT, body))).choices[0];
  const [plain, whole] = [await answer(ask("the cat")), await answer(toTheEnd(underSchema(LAMP)))];
  const cut = await answer(toTheEnd({ ...underSchema(LAMP), max_tokens: 5 }));
  assert.deepEqual([cut.finish_reason, cut.logprobs.content], ["length", whole.logprobs.content.slice(0, 5)]);
  assert.deepEqual(await answer(ask("the cat")), plain);
});

test("with a thinking model the constraint starts after the reasoning", async (context) => {
  const send = await posters.serve(context, TINY);
  // Even reasoning is held to UTF-8 and kept from control tokens, so these would set the two replies apart.
  const { vocab } = JSON.parse(await readFile(`${TINY.path}/tokenizer.json`)).model;
  const barred = Object.entries(vocab).filter(([token]) => /[^!-~]|^<\|/.test(token));
  const logit_bias = Object.fromEntries(barred.map(([, id]) => [id, -100]));
  logit_bias[await tokenId(TINY.path, "</think>")] = 4;
  const thinking = { chat_template_kwargs: { enable_thinking: true }, logit_bias };
  const reasonings = [];
  for (const seed of range(6)) {
    const body = toTheEnd({ ...thinking, temperature: 1, seed });
    const [free] = (await replyOf(send(CHAT, body))).choices;
    const [held] = (await replyOf(send(CHAT, { ...body, ...underSchema(LAMP) }))).choices;
    assert.deepEqual([held.finish_reason, held.message.reasoning_content], ["stop", free.message.reasoning_content]);
    assertValid(LAMP, held.message.content);
    reasonings.push(held.message.reasoning_content ?? "");
  }
  assert.ok(reasonings.some((text) => text.length > 3));
});

test("greedy and seeded constrained replies have the same bits on all four routes", async (context) => {
  const samplings = [{}, { temperature: 0.9, seed: 5, top_k: 30, top_p: 0.95, repeat_penalty: 1.2, top_logprobs: 2 }];
  const kinds = samplings.flatMap((sampling) => CONSTRAINTS.map(([fields, check]) => ({ sampling, fields, check })));
  const requests = kinds.map(({ sampling, fields }, at) => [at % 2 ? RAW : CHAT, toTheEnd({ ...fields, ...sampling })]);
  const open = toTheEnd({ response_format: { type: "json_object" }, max_tokens: 24 });
  const page = await chromium.openPage(context);
  const answers = await assertSameOnEveryRoute(page, TINY, [...requests, [CHAT, open], [CHAT, ask("a hat")]]);
  for (const [at, { check }] of kinds.entries()) check(textOf(answers[at][0]));
  assert.match(textOf(answers.at(-2)[0]), /^\s*{/);
});

test("a page fetches the grammar engine at the first constrained request, and only then", async (context) => {
  const page = await chromium.openPage(context);
  chromium.fetched.length = 0;
  const engine = await loadIn(page, TINY);
  const fetchedAfter = async (...bodies) => {
    await engine.evaluate(
      ({ chat }, bodies) => Promise.all(bodies.map((body) => chat.completions.create(body))),
      bodies,
    );
    return chromium.fetched.filter((path) => path.includes("grammar") && path.endsWith(".wasm")).length;
  };
  assert.equal(await fetchedAfter(ask("hi"), ask("hi", { response_format: { type: "text" } })), 0);
  assert.equal(await fetchedAfter(toTheEnd(underSchema(LAMP)), toTheEnd({ regex: "a+b" })), 1);
  assert.equal(await fetchedAfter(toTheEnd({ grammar: SUM })), 1);
});

const UNSUPPORTED = {
  uniqueItems: { type: "array", items: { type: "integer" }, uniqueItems: true },
  contains: { type: "array", contains: { const: 1 } },
  not: { type: "string", not: { const: "a" } },
  dependentRequired: { type: "object", dependentRequired: { a: ["b"] } },
  oneOf: { oneOf: [{ type: "integer" }, { type: "number", minimum: 0 }] },
  format: { type: "string", format: "shoe-size" },
  pattern: { type: "string", pattern: "^(?=a)(.)\\1$" },
};

/** As text, since the deepest would overflow `JSON.stringify`. */
function nested(levels) {
  const schema = `${'{"type":"array","maxItems":1,"items":'.repeat(levels - 1)}{"type":"null"}${"}".repeat(levels - 1)}`;
  return JSON.stringify(toTheEnd(underSchema("SCHEMA"))).replace('"SCHEMA"', schema);
}

for (const [name, open] of Object.entries(posters)) {
  /** Whatever `work` sends, a constrained request has the same answer afterwards. */
  const refusals = (title, work) =>
    test(`${title}, by ${name}`, async (context) => {
      const send = await open(context, TINY);
      const probe = async () => (await replyOf(send(CHAT, toTheEnd(underSchema(LAMP))))).choices;
      const before = await probe();
      await work(send);
      assert.deepEqual(await probe(), before);
    });

  refusals("a keyword that cannot be enforced is refused by name, before a stream begins", async (send) => {
    for (const [keyword, schema] of Object.entries(UNSUPPORTED)) {
      const inside = { type: "object", properties: { optional: schema } };
      for (const [path, fields] of [
        [CHAT, underSchema(schema)],
        [CHAT, { ...underSchema(inside), stream: true }],
        [RAW, { json_schema: inside }],
      ]) {
        const error = await refusalOf(await send(path, toTheEnd(fields)));
        assert.equal(error.code, "unsupported_parameter", error.message);
        // As a word, and not as part of the field's name.
        assert.match(error.message, new RegExp(`\\b${keyword}\\b`));
      }
    }
  });

  refusals("a schema may nest 64 levels deep, and no deeper", async (send) => {
    const [deepest] = (await replyOf(send(CHAT, nested(64)))).choices;
    assert.match(textOf(deepest), /^\s*\[/);
    for (const levels of [65, 120, 100_000])
      await assertRefused(await send(CHAT, nested(levels)), 400, "invalid_request");
  });

  refusals("a constraint that is broken, empty or one of two is refused", async (send) => {
    for (const fields of [
      { response_format: "json" },
      { response_format: { type: "yaml" } },
      { response_format: { type: "json_schema" } },
      underSchema(7),
      underSchema({ type: "text" }),
      underSchema({ $ref: "#/$defs/absent" }),
      underSchema({ $ref: "other.json" }),
      underSchema({ type: "integer", minimum: 2, maximum: 1 }),
      underSchema({ enum: [] }),
      { regex: "(a" },
      { regex: 7 },
      { grammar: "start: absent" },
      { grammar: " " },
      { grammar: `start: ${"(".repeat(20_000)}"a"${")".repeat(20_000)}` },
      { regex: `${"(".repeat(20_000)}a${")".repeat(20_000)}` },
      { regex: "a", ...underSchema(LAMP) },
      { regex: "a", grammar: SUM },
      underSchema({ $ref: "#" }),
      { ...underSchema({ $ref: "#" }), chat_template_kwargs: {} },
    ]) {
      const response = await send(CHAT, toTheEnd(fields));
      assert.equal(response.status, 400, `${JSON.stringify(fields).slice(0, 100)}: ${await response.text()}`);
    }
  });

  refusals("a schema that is deep only through its references is enforced or refused", async (send) => {
    const link = (at) => ({ type: "array", minItems: 1, items: { $ref: `#/$defs/${at + 1}` } });
    const $defs = { ...range(5000).map(link), 5000: { type: "null" } };
    const response = await send(CHAT, toTheEnd({ ...underSchema({ $ref: "#/$defs/0", $defs }), max_tokens: 4 }));
    const { choices, error } = await response.json();
    if (choices) assert.match(textOf(choices[0]), /^[\s[]+$/);
    else assert.equal(response.status, 400, error.message);
  });
}
