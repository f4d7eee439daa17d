// Batches and the prompt cache on real models. `make test-full` runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startSamebit, wideVocabularyGguf } from "../../scripts/programs.mjs";
import { loadIn, SMOLLM2, serveModel, useChromium } from "../js/routes.mjs";
import { CHAT, postSlowly, RAW } from "../js/support.mjs";

const DEADLINE = { timeout: 1_800_000 };
const chromium = useChromium();

const PROMPTS = [
  { prompt: "The capital of France is", temperature: 0 },
  { prompt: "Once upon a time", temperature: 0.8, top_k: 40, seed: 1 },
  { prompt: "One, two, three,", temperature: 0.7, repeat_penalty: 1.2, seed: 2 },
];
/** A software GPU takes seconds over a token. The CPU needs more of them, for its requests to be sure to overlap. */
const TOKENS = { cpu: 32, gpu: 4 };

async function send({ url }, path, body) {
  const reply = await postSlowly(url + path, body);
  assert.equal(reply.error, undefined);
  return reply;
}

/** Each sends the bodies at once to a fresh engine. */
const HOSTS = {
  async natively(context, route, bodies) {
    const server = await startSamebit([SMOLLM2.path, "--route", route]);
    context.after(() => server.stop());
    const replies = await Promise.all(bodies.map((body) => send(server, RAW, body)));
    const { info, stats } = await (await fetch(`${server.url}/health`)).json();
    return { replies, info, stats };
  },

  async "in Chromium"(context, route, bodies) {
    const engine = await loadIn(await chromium.openPage(context), SMOLLM2, { route, cache: false });
    return engine.evaluate(async (engine, bodies) => {
      const replies = await Promise.all(bodies.map((body) => engine.completions.create(body)));
      return { replies, info: engine.info, stats: await engine.stats() };
    }, bodies);
  },
};

for (const [host, sendTogether] of Object.entries(HOSTS)) {
  for (const [route, max_tokens] of Object.entries(TOKENS)) {
    test(`SmolLM2 answers a batch with its solo bits, ${host} on the ${route}`, DEADLINE, async (context) => {
      const bodies = PROMPTS.map((fields) => ({ ...fields, max_tokens, ignore_eos: true, logprobs: 5 }));
      const solo = await serveModel(context, SMOLLM2, "--max-sequences", "1");
      const expected = [];
      for (const body of bodies) expected.push((await send(solo, RAW, { ...body, cache_prompt: false })).choices);
      assert.match(expected[0][0].text, /Paris/);

      const { replies, info, stats } = await sendTogether(context, route, bodies);
      context.diagnostic(JSON.stringify(stats));
      assert.deepEqual([info.route, replies.map(({ choices }) => choices)], [route, expected]);
      assert.ok(stats.batchedSteps > 0 && stats.mostSequences > 1);
    });
  }
}

/** About 19 tokens a day. */
const logbook = (days) =>
  Array.from(
    { length: days },
    (_, day) => `On day ${day + 1}, the keeper counted ${(day * 7) % 23} ships and lit the lamp at dusk.`,
  ).join(" ");

/** Holds `body` to 90% of its prompt cached, and to the bits that it has without the cache. */
async function assertMostlyCached(context, server, path, body) {
  const { choices, usage } = await send(server, path, body);
  const cached = usage.prompt_tokens_details.cached_tokens;
  context.diagnostic(`${cached} of ${usage.prompt_tokens} tokens were cached`);
  assert.ok(cached >= 0.9 * usage.prompt_tokens, `${cached} of ${usage.prompt_tokens}`);
  assert.deepEqual(choices, (await send(server, path, { ...body, cache_prompt: false })).choices);
}

test("after a request for its title, a long chat's next turn finds its prompt cached", DEADLINE, async (context) => {
  const server = await serveModel(context, SMOLLM2);
  const settings = { temperature: 0, max_tokens: 24, logprobs: true };
  const question = { role: "user", content: `${logbook(24)}\n\nWhat did the keeper do each day?` };
  const [{ message }] = (await send(server, CHAT, { ...settings, messages: [question] })).choices;
  const title = { role: "user", content: `Give this chat a short title:\n\n${question.content}\n\n${message.content}` };
  await send(server, CHAT, { ...settings, messages: [title] });
  const answer = { role: "assistant", content: message.content };
  const messages = [question, answer, { role: "user", content: "And at night?" }];
  await assertMostlyCached(context, server, CHAT, { ...settings, messages });
});

test("Gemma 3 regenerates a 150-token answer from its cached prompt, past its window", DEADLINE, async (context) => {
  const server = await serveModel(context, { path: await wideVocabularyGguf() });
  // This file has no chat template.
  const body = { prompt: `${logbook(36)}\n\nThe keeper's story:`, temperature: 0.8, ignore_eos: true, logprobs: 2 };
  const first = await send(server, RAW, { ...body, seed: 1, max_tokens: 150 });
  assert.ok(first.usage.prompt_tokens > 512 && first.usage.completion_tokens === 150, JSON.stringify(first.usage));
  await assertMostlyCached(context, server, RAW, { ...body, seed: 2, max_tokens: 16 });
});
