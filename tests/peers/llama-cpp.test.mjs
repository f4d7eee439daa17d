// Against a real llama-server. `make test-full` runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { realGguf, startLlamaServer, startSamebit, wideVocabularyGguf } from "../../scripts/programs.mjs";
import { ask, assertRefused, CHAT, events, post } from "../js/support.mjs";

for (const [format, limit] of [
  ["F16", 0.003],
  ["Q8_0", 0.05],
  ["Q4_0", 0.05],
]) {
  test(`the real model as ${format} GGUF follows llama.cpp`, async (context) => {
    const model = await realGguf(format);
    const servers = [await startSamebit([model, "--route", "cpu"]), await startLlamaServer(model)];
    context.after(() => Promise.all(servers.map((server) => server.stop())));
    const deltas = [];
    for (const text of [
      "Why is the sky blue?",
      "Count from 1 to 30.",
      "Write a Python function that adds two numbers.",
      "Name the planets.",
    ]) {
      const request = ask(text, { max_tokens: 48, ignore_eos: false, prompt: undefined, top_logprobs: 1 });
      const replies = [];
      for (const { url } of servers) replies.push(await (await post(url + CHAT, request)).json());
      assert.equal(replies[0].usage.prompt_tokens, replies[1].usage.prompt_tokens);
      const [ours, theirs] = replies.map((reply) => reply.choices[0].logprobs.content);
      for (let at = 0; ours[at] && ours[at].id === theirs[at]?.id; at++)
        deltas.push(Math.abs(ours[at].logprob - theirs[at].logprob));
    }
    const mean = deltas.reduce((sum, delta) => sum + delta) / deltas.length;
    context.diagnostic(`mean |Δlogp| ${mean.toFixed(4)} over ${deltas.length} positions`);
    assert.ok(mean <= limit && deltas.length >= 40);
  });
}

test("the proxy works in front of llama-server on a 262,144-entry vocabulary, through a restart", async (context) => {
  const model = await wideVocabularyGguf();
  let upstream = await startLlamaServer(model);
  const proxy = await startSamebit(["--upstream", upstream.url]);
  context.after(() => Promise.all([proxy.stop(), upstream.stop()]));
  const body = { prompt: "The capital of France is", temperature: 0, max_tokens: 8, cache_prompt: false };
  const text = async ({ url }) => (await (await post(`${url}/v1/completions`, body)).json()).choices[0].text;
  assert.equal((await (await fetch(`${proxy.url}/v1/models`)).json()).data[0].meta.n_vocab, 262_144);
  const expected = await text(upstream);
  assert.equal(await text(proxy), expected);

  const stream = await post(`${proxy.url}/v1/completions`, {
    ...body,
    max_tokens: 900,
    ignore_eos: true,
    stream: true,
  });
  await upstream.stop();
  assert.equal(JSON.parse((await events(stream)).at(-1)).error.code, "upstream_failed");
  await assertRefused(await post(`${proxy.url}/v1/completions`, body), 502, "upstream_failed");
  upstream = await startLlamaServer(model, { port: new URL(upstream.url).port });
  assert.equal(await text(proxy), expected);
});
