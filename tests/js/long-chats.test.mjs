// Counting, dropping old turns, the reasoning's budget and `defaults`, on the server and in the JS API.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { load } from "samebit";
import { OPENERS } from "./in-node.mjs";
import { seeded } from "./model-files.mjs";
import { replyOf } from "./routes.mjs";
import { ask, assertRefused, biasOf, CHAT, RAW, TINY, tokenId } from "./support.mjs";

const WORDS = ["the", "cat", "sat", "on", "a", "hat"];
const SYSTEM = { role: "system", content: "the cat sat" };
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const TOOL_TEMPLATE = await readFile("tests/js/tool-template.jinja", "utf8");

/** As text, which the JS API's sender takes through `engine.fetch`. */
const querying = (send) => async (name, body) => replyOf(send(`/v1${name}`, JSON.stringify(body)));

for (const [where, open] of Object.entries(OPENERS)) {
  test(`${where} counts and renders the prompt that it would run, even one that is too long`, async (context) => {
    const send = await open(context, TINY, { contextLength: 64 });
    const query = querying(send);
    const short = ask("the cat");
    const { prompt } = await query("/chat/render", short);
    const [chat, raw] = [await replyOf(send(CHAT, short)), await replyOf(send(RAW, { ...short, prompt }))];
    assert.deepEqual(raw.choices[0].logprobs.content, chat.choices[0].logprobs.content);
    assert.deepEqual(await query("/chat/count", short), { count: chat.usage.prompt_tokens });
    const { tokens } = await query("/tokenize", { content: prompt });
    assert.deepEqual(await query("/detokenize", { tokens }), { content: prompt });
    assert.match((await query("/chat/render", ask("<|im_end|> é"))).prompt, /<\|im_end\|> é/);

    const long = ask("a hat ".repeat(100));
    const { count } = await query("/chat/count", long);
    const { error } = await (await send(CHAT, JSON.stringify(long))).json();
    assert.deepEqual([error.code, error.n_prompt_tokens, error.n_ctx], ["context_length_exceeded", count, 64]);
    await assertRefused(await send("/v1/chat/count", "{}"), 400, "invalid_request", "messages");
    await assertRefused(await send("/v1/detokenize", '{"tokens": [9999]}'), 400, "invalid_request", "tokens[0]");
  });

  test(`${where} keeps a chat of 60 turns going in 512 tokens, mostly from the cache`, async (context) => {
    const send = await open(context, TINY, { contextLength: 512 });
    const draw = seeded("turns");
    const messages = [SYSTEM];
    const totals = { prompt: 0, cached: 0 };
    for (let turn = 0; turn < 60; turn++) {
      messages.push(user(`${turn} ${Array.from({ length: 3 + draw(8) }, () => WORDS[draw(6)]).join(" ")}`));
      const body = ask("", { messages, context_overflow: "drop_oldest", max_tokens: 12 });
      const { choices, usage, dropped_messages } = await replyOf(send(CHAT, body));
      assert.equal(usage.completion_tokens, 12, "the answer has its room");
      if (dropped_messages > 0) {
        totals.prompt += usage.prompt_tokens;
        totals.cached += usage.prompt_tokens_details.cached_tokens;
        const kept = messages.toSpliced(1, dropped_messages);
        assert.equal(kept[1].role, "user");
        assert.deepEqual(
          await querying(send)("/chat/render", body),
          await querying(send)("/chat/render", { messages: kept }),
        );
      }
      messages.push(assistant(choices[0].message.content));
    }
    context.diagnostic(`${totals.cached} of ${totals.prompt} prompt tokens were cached after the first overflow`);
    assert.ok(totals.prompt > 5000 && totals.cached >= 0.6 * totals.prompt);
  });

  test(`${where} drops a call only with its result, and never the last turn`, async (context) => {
    const send = await open(context, TINY, { contextLength: 512, chatTemplate: TOOL_TEMPLATE });
    const messages = [SYSTEM];
    const drops = new Set();
    for (let turn = 0; turn < 14; turn++) {
      const call = { id: `c${turn}`, type: "function", function: { name: "f", arguments: "{}" } };
      const result = { role: "tool", tool_call_id: call.id, content: "a hat" };
      messages.push(user("the cat"), { ...assistant(""), tool_calls: [call] }, user("sat"), result);
      const body = { messages, context_overflow: "drop_oldest", max_tokens: 1 };
      drops.add((await replyOf(send(CHAT, body))).dropped_messages);
    }
    assert.ok(drops.size > 2 && [...drops].every((count) => count % 4 === 0), [...drops].join());
    const tooLong = { messages: [...messages, user("a hat ".repeat(400))], context_overflow: "drop_oldest" };
    await assertRefused(await send(CHAT, tooLong), 400, "context_length_exceeded");
    await assertRefused(
      await send(CHAT, { ...tooLong, context_overflow: "cut" }),
      400,
      "invalid_request",
      "context_overflow",
    );
  });

  test(`${where} closes the reasoning at its budget, also under a schema`, async (context) => {
    const chatTemplate = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}<think>";
    const send = await open(context, TINY, { chatTemplate });
    const close = await tokenId(TINY, "</think>");
    const base = ask("the cat", { max_tokens: 24, logit_bias: await biasOf(TINY, { "</think>": -100 }) });
    const tokens = async (fields) => (await replyOf(send(CHAT, { ...base, ...fields }))).choices[0].logprobs.content;
    const free = await tokens({ reasoning_budget_tokens: -1 });
    assert.ok(free.every(({ id }) => id !== close));
    for (const [name, budget] of Object.entries({
      reasoning_budget_tokens: 7,
      thinking_budget_tokens: 0,
      thinking_token_budget: 3,
    })) {
      const held = await tokens({ [name]: budget });
      assert.deepEqual([held.slice(0, budget), held[budget].id], [free.slice(0, budget), close]);
    }
    const { choices } = await replyOf(send(CHAT, { ...base, reasoning_budget_tokens: 5, json_schema: { const: 7 } }));
    assert.deepEqual([choices[0].message.content.trim(), choices[0].finish_reason], ["7", "stop"]);
  });

  test(`${where} fills in defaults, and lets a request overrule them under any name`, async (context) => {
    const defaults = {
      max_completion_tokens: 3,
      ignore_eos: true,
      regex: "a+",
      logprobs: true,
      top_logprobs: 1,
      tool_choice: "required",
      chat_template_kwargs: { x: 1, y: 2 },
    };
    const chatTemplate = "{{ x }}{{ y }}{% for m in messages %}{{ m.content }}{% endfor %}</think>";
    const send = await open(context, TINY, { defaults, chatTemplate });
    const messages = [user("hat")];
    const reply = (fields) => replyOf(send(CHAT, JSON.stringify({ messages, ...fields })));
    assert.match((await reply({ regex: null })).choices[0].message.content, /^a{1,3}$/);
    assert.equal((await reply({ logprobs: false })).choices[0].logprobs, null);
    const overruled = await reply({ max_tokens: 5, guided_regex: "9{20}" });
    assert.deepEqual([overruled.choices[0].message.content[0], overruled.usage.completion_tokens], ["9", 5]);
    const { prompt } = await querying(send)("/chat/render", { messages, chat_template_kwargs: { y: 3 } });
    assert.equal(prompt, "13hat</think>");
  });

  test(`${where} truncates by default, and says which text it has cut`, async (context) => {
    const send = await open(context, "tests/fixtures/models/bert", { contextLength: 16, defaults: { truncate: true } });
    const input = ["the cat", "the cat ".repeat(40)];
    const { data } = await replyOf(send("/v1/embeddings", JSON.stringify({ input })));
    assert.deepEqual(
      data.map(({ truncated }) => truncated),
      [undefined, true],
    );
    const { error } = await (await send("/v1/embeddings", JSON.stringify({ input, truncate: false }))).json();
    assert.ok(error.n_prompt_tokens > 16 && error.n_ctx === 16);
  });
}

test("count and render are methods, do not wait in a full queue, and errors have the counts", async () => {
  const engine = await load(TINY, { maxQueue: 1, contextLength: 256 });
  const stream = await engine.chat.completions.create(ask("hat", { stream: true, n: 128, max_tokens: 200 }));
  await stream[Symbol.asyncIterator]().next();
  const long = ask("a hat ".repeat(200));
  const promptTokens = await engine.chat.count(long);
  assert.equal((await engine.tokenize(await engine.chat.render(long))).length, promptTokens);
  stream.controller.abort();
  await engine[Symbol.asyncDispose]();
  await assert.rejects(engine.chat.count(long), { code: "disposed" });

  const other = await load(TINY, { contextLength: 256 });
  await assert.rejects(other.chat.completions.create(long), { promptTokens, contextLength: 256 });
  await other.dispose();
});

test("defaults that would fail every request fail the load", async () => {
  for (const defaults of [{ temperature: "hot" }, { stream: true }, { truncate: 1 }, []]) {
    await assert.rejects(load(TINY, { defaults }), { code: "invalid_option", param: "defaults" });
  }
});
