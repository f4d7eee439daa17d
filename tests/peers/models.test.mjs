// The generated GGUF files, and real ones, against llama.cpp and in the browser. `make test-full` runs this.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import {
  ORACLES,
  realQuantised,
  run,
  SAMEBIT,
  startLlamaServer,
  startSamebit,
  wideVocabularyGguf,
} from "../../scripts/programs.mjs";
import { post, scratchFolder } from "../js/support.mjs";
import { assertRunsInChromium } from "./in-chromium.mjs";

const scratch = scratchFolder();

const ANSWERS = JSON.parse(await readFile("tests/fixtures/transformers-architectures.json"));

for (const [name, cases] of Object.entries(ANSWERS)) {
  test(`llama.cpp reads the ${name} twin as we do`, async (context) => {
    // As F32, so that neither side's rounding of activations hides a small mistake.
    const model = join(scratch, `${name}.gguf`);
    await run(join(ORACLES, "llama-quantize"), [
      "--allow-requantize",
      `tests/fixtures/models/${name}.gguf`,
      model,
      "F32",
    ]);
    const args = ["-fa", "off", "-ctk", "f32", "-ctv", "f32"];
    const [ours, theirs] = [await startSamebit([model, "--route", "cpu"]), await startLlamaServer(model, { args })];
    context.after(() => Promise.all([ours.stop(), theirs.stop()]));
    const ask = async ({ url }, path, body) => (await post(url + path, body)).json();
    const [letter] = (await ask(theirs, "/tokenize", { content: "a" })).tokens;
    const deltas = [];
    for (const { text, prompt_ids, tokens } of cases) {
      assert.deepEqual((await ask(theirs, "/tokenize", { content: text, add_special: true })).tokens, prompt_ids);
      const prompt = [...prompt_ids];
      for (const { id } of tokens) {
        // llama-server holds back the logprobs of half a character, so the bias has it choose a letter.
        const body = { prompt, max_tokens: 1, temperature: 0, logprobs: 5, logit_bias: { [letter]: 100 } };
        const replies = await Promise.all([ours, theirs].map((server) => ask(server, "/v1/completions", body)));
        const [a, b] = replies.map(({ choices }) =>
          choices[0].logprobs.content[0].top_logprobs.find((top) => top.id === id),
        );
        deltas.push(Math.abs(a.logprob - b.logprob));
        prompt.push(id);
      }
    }
    const mean = deltas.reduce((sum, delta) => sum + delta) / deltas.length;
    context.diagnostic(`mean |Δlogp| ${mean.toFixed(4)} over ${deltas.length} positions`);
    assert.ok(mean <= 0.003);
  });
}

for (const [name, make] of [
  ["Gemma 3 270M Q4_K_M", wideVocabularyGguf],
  ["SmolLM2 Q4_K_M", () => realQuantised("Q4_K_M")],
]) {
  test(`perplexity on ${name} is within 1% of llama-perplexity's`, async (context) => {
    const model = await make();
    const flags = ["-f", "tests/fixtures/perplexity.txt", "-c", "1024", "--chunks", "2"];
    const estimate = ({ stdout, stderr }) => Number(/Final estimate: PPL = (\S+)/.exec(stdout + stderr)[1]);
    const ours = estimate(await run(SAMEBIT, ["perplexity", model, "--route", "cpu", ...flags]));
    const theirs = estimate(
      await run(join(ORACLES, "llama-perplexity"), ["-m", model, "-b", "1024", "--device", "none", ...flags]),
    );
    context.diagnostic(`${ours} against ${theirs}`);
    assert.ok(Math.abs(ours / theirs - 1) <= 0.01);
  });
}

test("the real Gemma 3 270M runs on the browser's GPU route at default limits, with the native bits", async (context) => {
  const request = { prompt: "The Eiffel Tower stands in the city of", max_tokens: 4, temperature: 0, logprobs: 5 };
  assert.match(await assertRunsInChromium(context, await wideVocabularyGguf(), request), /Paris/);
});
