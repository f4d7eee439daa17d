// The commands inspect, perplexity, bench and report.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { run, SAMEBIT, startSamebit } from "../../scripts/programs.mjs";
import { FULL, post, scratchFolder, TINY } from "./support.mjs";

const samebit = (...args) => run(SAMEBIT, args);
const model = (name) => `tests/fixtures/models/${name}`;
const scratch = scratchFolder();

async function file(name, content) {
  await writeFile(join(scratch, name), content);
  return join(scratch, name);
}

test("inspect says what a model is and needs, without reading its weights", async (context) => {
  const bytes = await readFile(model("gemma4.gguf"));
  const damaged = await file("nan.gguf", Buffer.from(bytes).fill(0xff, 30_000));
  const facts = JSON.parse((await samebit("inspect", damaged, "--json")).stdout);
  assert.deepEqual([facts.runs, facts.architecture, facts.layers, facts.slidingLayers], [true, "gemma4", 5, 3]);
  assert.ok(facts.memory.storage > 0 && facts.formats.BF16 > facts.memory.storage);
  const server = await startSamebit([model("gemma4.gguf"), "--route", "cpu"]);
  context.after(() => server.stop());
  assert.equal(facts.memory.weights, (await (await fetch(`${server.url}/health`)).json()).info.memory.weights);
  assert.match(
    (await samebit("inspect", model("gpt2"))).stdout,
    /runs +yes\n[\s\S]*chat +this model has no chat template/,
  );

  bytes.write("mamba2", bytes.indexOf("gemma4"));
  const { status, stdout } = await samebit("inspect", await file("other.gguf", bytes));
  assert.equal(status, 1);
  assert.match(stdout, /runs +no\ncode +unsupported_architecture\nreason .*"mamba2"/);
});

test("perplexity scores the second half of each chunk, the same on both routes and however the file is saved", async (context) => {
  const server = await startSamebit([TINY, "--route", "cpu"]);
  context.after(() => server.stop());
  // No letter merges with these neighbours, so each is a token.
  const text = "q\nz".repeat(15);
  const complete = async (body) => (await (await post(`${server.url}/v1/completions`, body)).json()).choices[0];
  const vocabulary = JSON.parse(await readFile(`${TINY}/tokenizer.json`)).model.vocab;
  const ids = [...text].map((letter) => vocabulary[letter === "\n" ? "Ċ" : letter]);
  let loss = 0;
  for (const at of [11, 12, 13, 14, 15, 16, 17, 18, 19].flatMap((at) => [at, 20 + at])) {
    const body = { prompt: ids.slice(at - (at % 20), at), max_tokens: 1, temperature: 0, logprobs: 0 };
    loss -= (await complete({ ...body, logit_bias: { [ids[at]]: 100 } })).logprobs.token_logprobs[0] / 18;
  }
  const measure = async (path, ...more) => (await samebit("perplexity", TINY, "-f", path, "-c", "20", ...more)).stdout;
  const printed = await measure(await file("clean.txt", text), "--route", "cpu");
  assert.ok(
    Math.abs(Number(/^\[1].*\[2].*\nFinal estimate: PPL = (\S+)/.exec(printed)[1]) / Math.exp(loss) - 1) < 1e-5,
  );
  const saved = await file("windows.txt", `\ufeff${text.replaceAll("\n", "\r\n")}\r\n`);
  assert.equal(await measure(saved, "--route", "gpu"), printed);
  assert.doesNotMatch(await measure(saved, "--chunks", "1"), /\[2]/);
  assert.match((await samebit("perplexity", TINY, "-f", saved)).stderr, /45 tokens; a context of 512/);
  assert.match((await samebit("perplexity", `${TINY}/../bert`, "-f", saved, "-c", "8")).stderr, /an embedding model/);
});

test("bench reports each row that was asked for, and each GPU op", async () => {
  const sizes = ["--prefill", "4,9", "--depth", "5", "--tokens", "3", "--repeats", "2", "--json"];
  const { rows, ops, bandwidth } = JSON.parse(
    (await samebit("bench", TINY, "--route", "gpu", "--ops", ...sizes)).stdout,
  );
  const described = rows.map(({ test, tokens, depth, rates, median }) => [
    test,
    tokens,
    depth,
    rates.length,
    median > 0,
  ]);
  assert.deepEqual(described, [
    ["prefill", 4, 0, 2, true],
    ["prefill", 9, 0, 2, true],
    ["decode", 3, 5, 2, true],
  ]);
  const decode = ops.filter((op) => op.step === "decode");
  assert.equal(
    decode.reduce((count, op) => count + op.dispatches, 0),
    2 * 7 + 3,
  );
  const attention = decode.map(({ name }) => name).filter((name) => name.startsWith("Attention"));
  assert.deepEqual(attention, ["Attention(Merge)", "Attention(Rotate)", "Attention(Split)"]);
  assert.ok(bandwidth > 0 && decode.some((op) => op.ms > 0));
});

test("bench needs no file for a model of Qwen3-0.6B's size", async () => {
  const sizes = ["--prefill", "2", "--depth", "2", "--tokens", "1", "--repeats", "1", "--json"];
  const { weightBytes } = JSON.parse(
    (await samebit("bench", "--synthetic", "qwen3-0.6b", "--route", "cpu", ...sizes)).stdout,
  );
  // The model's card gives 596 million parameters, and Q4_0 takes 18 bytes for 32.
  assert.equal(Math.round(((weightBytes / 18) * 32) / 1e6), 596);
});

test("a synthetic model can be written as a GGUF file, in the formats that have a writer", async () => {
  const path = join(scratch, "synthetic.gguf");
  const write = (format) => samebit("bench", "--synthetic", "tiny", "--format", format, "--write-gguf", path);
  assert.equal((await write("q4_0")).status, 0);
  const sizes = ["--route", "cpu", "--prefill", "2", "--depth", "2", "--tokens", "1", "--repeats", "1", "--json"];
  const weightBytes = async (...source) => JSON.parse((await samebit("bench", ...source, ...sizes)).stdout).weightBytes;
  assert.equal(await weightBytes(path), await weightBytes("--synthetic", "tiny"));
  assert.match((await write("q4_k")).stderr, /--write-gguf takes .* Q4_0/);
});

test("report refuses a case that the suite does not have", async () => {
  assert.match((await samebit("report", "--cases", "no such")).stderr, /no case of the kernel suite/);
});

// Its timings take minutes on a software adapter.
if (FULL) {
  test("report tells of the adapter, the suite, the variants and the speed", async () => {
    const { status, stdout, stderr } = await samebit("report", "--synthetic", "tiny", "--cases", "Q4_0, ragged");
    assert.equal(status, 0, stderr);
    for (const part of [
      /bits of samebit-2: \*\*yes\*\*\n- Driver: \w+/,
      /- `dot=\w+,[^`]+`: 1 of 1 cases are exact/,
      /- Chosen: `dot=/,
      /\| Decode of 128 at depth 128 \| \d+\.\d \| \d+\.\d \| -?\d+% \|/,
      /weights at \d+% of the \d+\.\d GB\/s/,
      /\| decode \| Attention\(Split\) \| 2 \| \d/,
    ])
      assert.match(stdout, part);
  });
}
