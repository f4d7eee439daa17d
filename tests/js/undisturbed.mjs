// Holds a stream that has moved between answerers to the one that a single engine gives.

import assert from "node:assert/strict";
import { ask, CHAT, events, post } from "./support.mjs";

const schema = { type: "array", items: { type: "integer", minimum: 0, maximum: 99 }, minItems: 40 };
const base = ask("the cat", { max_tokens: 90, top_logprobs: 2 });

export const MOVING = {
  greedy: base,
  seeded: { ...base, temperature: 1, seed: 5, n: 2, frequency_penalty: 0.3 },
  "under a schema": {
    ...base,
    temperature: 1,
    seed: 6,
    json_schema: schema,
    chat_template_kwargs: { enable_thinking: false },
  },
  // Without logprobs, a token that ends inside a character makes no chunk.
  "with no seed": { ...base, temperature: 1, logprobs: false, top_logprobs: null, repeat_penalty: 1.2 },
};

/** Choices may interleave in any order, and what was cached may differ. */
function essence(chunks) {
  const choices = chunks.flatMap((chunk) => chunk.choices).sort((a, b) => a.index - b.index);
  const { prompt_tokens, completion_tokens } = chunks.at(-1).usage;
  return { choices, prompt_tokens, completion_tokens };
}

/** `server` is a `samebit serve` that nothing disturbs. */
export async function assertUndisturbed(chunks, request, server) {
  assert.ok(Array.isArray(chunks), `the stream failed with ${chunks}`);
  // The seed of a request that has none is in its id.
  const seed = request.seed ?? Number.parseInt(chunks[0].id.split("-")[1], 16);
  const body = { ...request, seed, stream: true, stream_options: { include_usage: true } };
  const expected = (await events(await post(server.url + CHAT, body))).slice(0, -1).map(JSON.parse);
  assert.deepEqual(essence(chunks), essence(expected));
  assert.deepEqual(Object.keys(chunks[1]), Object.keys(expected[1]));
  assert.equal(new Set(chunks.map(({ id, created, model }) => [id, created, model].join())).size, 1);
}
