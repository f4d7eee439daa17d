// An adapter trained for the real model, against PEFT. `make test-full` runs this.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { REAL_MODEL, startSamebit, trainedAdapter } from "../../scripts/programs.mjs";
import { MODELS } from "../../scripts/site.mjs";
import { ask, CHAT, post } from "../js/support.mjs";

const BASE = join(MODELS, REAL_MODEL);
const ADAPTER = await trainedAdapter();
const ANSWERS = join(ADAPTER, "answers.json");
const UNQUANTISED = [BASE, "--route", "cpu", "--quantize", "none"];

const chat = async ({ url }, body) => (await post(url + CHAT, body)).json();

let adapted;
before(async () => {
  adapted = await startSamebit([...UNQUANTISED, "--adapters", `pirate=${ADAPTER}`]);
});
after(() => adapted?.stop());

test("a trained adapter changes the real model's answers as it does under PEFT", async (context) => {
  const deltas = [];
  for (const { messages, prompt_ids, tokens } of JSON.parse(await readFile(ANSWERS))) {
    const request = { model: "pirate", messages, temperature: 0, max_tokens: tokens.length, logprobs: true };
    const { choices, usage } = await chat(adapted, request);
    const ours = choices[0].logprobs.content;
    assert.equal(usage.prompt_tokens, prompt_ids.length);
    assert.deepEqual(
      ours.map(({ id }) => id),
      tokens.map(({ id }) => id),
    );
    deltas.push(...tokens.map(({ logprob }, at) => Math.abs(ours[at].logprob - logprob)));
  }
  const mean = deltas.reduce((sum, delta) => sum + delta) / deltas.length;
  context.diagnostic(`mean |Δlogp| ${mean.toFixed(4)} over ${deltas.length} positions`);
  assert.ok(mean <= 0.003 && deltas.length >= 30);
});

test("beside an adapter, the base model has the bits of a server without one", async (context) => {
  const plain = await startSamebit(UNQUANTISED);
  context.after(() => plain.stop());
  const request = ask("Who are you?", { prompt: undefined, max_tokens: 16, top_logprobs: 5 });
  const logprobs = async (server, model) => (await chat(server, { ...request, model })).choices[0].logprobs.content;
  const expected = await logprobs(plain, "any");
  // The adapter goes first, so that the base model would show it if it reused the adapter's cached prompt.
  assert.notDeepEqual(await logprobs(adapted, "pirate"), expected);
  assert.deepEqual(await logprobs(adapted, "any"), expected);
});

test("/v1/models lists the adapter", async () => {
  const { data } = await (await fetch(`${adapted.url}/v1/models`)).json();
  assert.ok(data.some(({ id }) => id === "pirate"));
});
