// Seeded mixes of requests for the tiny models, and the check that each got the reply that it gets alone.

import assert from "node:assert/strict";
import { seeded } from "./model-files.mjs";
import { endpointOf, gather } from "./readers.mjs";
import { LAMP, underSchema } from "./schemas.mjs";

/** Every request that `drawMix` makes fits in this many positions. */
export const CONTEXT = 256;

const SENTENCES = ["it is raining in the north, 12; ", "the cat has a hat. "];
const CONSTRAINTS = [
  underSchema(LAMP),
  { response_format: { type: "json_object" } },
  { regex: "[a-f]{3,20}-[0-9]{2}" },
  { grammar: 'start: term ("+" term)~1..3\nterm: DIGIT | "(" DIGIT "*" DIGIT ")"\nDIGIT: /[0-9]/' },
];
const SAMPLINGS = [
  { temperature: 0 },
  // The answer repeats one token, so the CPU route drafts.
  { temperature: 0, logit_bias: { 70: 100 } },
  { temperature: 1 },
  { temperature: 0.9, top_k: 40, top_p: 0.95, min_p: 0.02 },
  { temperature: 0.8, repeat_penalty: 1.3, frequency_penalty: 0.5, presence_penalty: 0.2 },
];
/** readers.mjs says what each does. */
const READERS = ["whole", "stream", "stalls", "aborts", "whole", "dawdles", "leaves", "stream", "times out"];
const DESERTERS = ["aborts", "leaves", "times out"];
/** A stream pauses once it is 32 tokens ahead of its reader. */
const TOKENS_TO_PAUSE = 44;

/** Prompts are cut from two long ones and get an ending of their own, so they share prefixes within and across pages. */
function drawPrompt(draw) {
  const ids = () => {
    const stride = 7 + draw(2);
    const shared = Array.from({ length: draw(140) }, (_, index) => 20 + ((index * stride) % 300));
    return [...shared, 20 + draw(3)];
  };
  const kind = draw(5);
  if (kind === 0) return { prompt: [ids(), ids()] };
  const n = [1, 1, 2, 3][draw(4)];
  if (kind < 3) return { prompt: ids(), n };
  const content = SENTENCES[draw(2)].repeat(8).slice(0, draw(110)) + draw(3);
  return { messages: [{ role: "user", content }], chat_template_kwargs: { enable_thinking: false }, n };
}

/** `count` requests. The kinds of reader, sampling and constraint take turns, so that a small mix has many of them. */
export function drawMix(seed, count, mostTokens) {
  const draw = seeded(seed);
  const turns = (items) => {
    let next = draw(items.length);
    return () => items[next++ % items.length];
  };
  const nextReader = turns(READERS);
  const nextSampling = turns(SAMPLINGS);
  const nextConstraint = turns(CONSTRAINTS);
  return Array.from({ length: count }, (_, index) => {
    const reader = nextReader();
    const prompt = drawPrompt(draw);
    const alternatives = prompt.messages ? { logprobs: true, top_logprobs: 2 } : { logprobs: 2 };
    const body = {
      model: "any",
      ...prompt,
      ...nextSampling(),
      ...(index % 4 === 3 && reader !== "stalls" ? nextConstraint() : { ignore_eos: true }),
      // Without logprobs, a GPU reads back nothing but the token.
      ...(draw(5) > 0 && alternatives),
      seed: draw(1000),
      max_tokens: reader === "stalls" ? TOKENS_TO_PAUSE : 4 + draw(mostTokens - 3),
      cache_prompt: draw(4) > 0,
      return_progress: draw(3) === 0,
    };
    return { body, reader, after: 1 + draw(reader === "times out" ? 30 : 4) };
  });
}

/** `solo` is a client of a server that runs one sequence at a time. */
export async function assertSoloBits(solo, requests, outcomes, label) {
  assert.equal(outcomes.length, requests.length);
  for (const [index, request] of requests.entries()) {
    const { body, reader } = request;
    const alone = gather([await endpointOf(solo, body).create({ ...body, cache_prompt: false })]);
    const { reply } = outcomes[index];
    const expected = DESERTERS.includes(reader) && !reply.usage ? cutLike(alone, reply) : alone;
    // The request is on both sides, so that a failure shows it with the difference.
    const about = `request ${index} of ${label}: ${JSON.stringify(request)}`;
    assert.deepEqual({ [about]: reply }, { [about]: expected });
  }
}

/** As much of the `whole` reply as `part` has. */
function cutLike(whole, part) {
  const cut = (choice, index) =>
    Object.fromEntries(Object.keys(choice).map((key) => [key, whole.choices[index][key].slice(0, choice[key].length)]));
  return { choices: part.choices.map(cut), usage: null };
}
