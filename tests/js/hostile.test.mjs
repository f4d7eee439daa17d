// Models that cannot fit, and files that are made to hurt, in Chromium.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fixture, folder, hollow, MIB, parseSafetensors, safetensors, WEIGHTS } from "./model-files.mjs";
import { useStages } from "./stage.mjs";
import { ask, until } from "./support.mjs";

const { startStage, undisturbed } = useStages();
const TINY = folder("tiny");
/** Its table has 275 MiB. */
const LARGE_TABLE = hollow("gemma4", 397, 900_000);
/** The aim is a second. This only tells a refusal from a hang, on a machine of any speed. */
const HANG_MS = 20_000;

async function assertRefusedEarly(stage, source, message, options) {
  stage.host.take();
  const { progress } = await stage.assertFails(source, "out_of_memory", message, options);
  assert.ok(!progress.some(({ phase, loaded }) => phase === "weights" && loaded > 0));
  // The header shares its reply with the weights, so a socket's worth of them is sent before the refusal.
  assert.ok(stage.host.sent(WEIGHTS) < 16 * MIB, `${stage.host.sent(WEIGHTS)} bytes were sent`);
}

test("weights or a KV cache beyond wasm's 4 GiB are refused before the download", async (context) => {
  const stage = await startStage(context);
  await assertRefusedEarly(stage, stage.host.put("large", hollow("tiny", 96, 2 ** 24)), /4096/);
  const source = stage.host.put("m", TINY);
  await assertRefusedEarly(stage, source, /4096/, { contextLength: 2 ** 24 });
  await stage.assertLoads(source, await undisturbed(TINY));
});

test("a device that says it has little memory refuses a model of over 1.5 times that", async (context) => {
  const stage = await startStage(context, { deviceMemory: 0.25 });
  const source = stage.host.put("large", hollow("tiny", 96, 2 ** 20));
  for (const route of ["cpu", "gpu"]) await assertRefusedEarly(stage, source, /384/, { route });
  await stage.assertLoads("/models/tiny/", await undisturbed(TINY));

  // In 4 bits it takes 216 MiB rather than 408.
  await stage.page.evaluate(() => delete globalThis.latest);
  const aborted = stage.assertFails(source, "aborted", /abort/, { quantize: "q4_0" });
  await stage.page.waitForFunction(() => globalThis.latest?.progress.some(({ loaded }) => loaded > 0));
  await stage.page.evaluate(() => latest.controller.abort());
  await aborted;
});

test("a large stored table is refused before the download unless storage can hold it", async (context) => {
  const stage = await startStage(context, { hide: ["storage"] });
  const source = stage.host.put("m", LARGE_TABLE);
  await assertRefusedEarly(stage, source, /storage/);
  stage.probe = {};
  await stage.setQuota(200 * MIB);
  await assertRefusedEarly(stage, source, /storage/);

  await stage.setQuota(1024 * MIB);
  const { error, answer, events } = await stage.attempt(source);
  assert.deepEqual([error, answer?.length, events], [undefined, 1, []]);
  const heapOfLast = async () => (await stage.tallies()).at(-1).heap;
  assert.ok((await heapOfLast()) < 275 * MIB, "the whole heap is smaller than the table");
});

async function assertCheap(context, stage, milliseconds) {
  await until(async () => (await stage.tallies())[0]?.heap > 0);
  const [{ heap }] = await stage.tallies();
  context.diagnostic(`refused in ${milliseconds.toFixed(0)} ms, with ${(heap / MIB).toFixed(1)} MiB of wasm heap`);
  assert.ok(heap < 100 * MIB && milliseconds < HANG_MS);
}

function withCount(bytes, offset) {
  const copy = Buffer.from(bytes);
  copy.writeBigUInt64LE(2n ** 60n, offset);
  return copy;
}

function withTensor(changes) {
  const { tensors, data } = parseSafetensors(TINY[WEIGHTS]);
  Object.assign(tensors["model.embed_tokens.weight"], changes);
  return safetensors(JSON.stringify(tensors).replaceAll('"MAX"', String(2n ** 64n - 1n)), data);
}

const GGUF = fixture("tiny-q8_0.gguf");
const TOKENS = "tokenizer.ggml.tokens";

for (const [what, name, bytes] of [
  ["a GGUF header that claims 2^60 tensors", "m.gguf", withCount(GGUF, 8)],
  ["a GGUF header that claims 2^60 keys", "m.gguf", withCount(GGUF, 16)],
  ["a GGUF key of 2^60 bytes", "m.gguf", withCount(GGUF, 24)],
  ["a GGUF array of 2^60 tokens", "m.gguf", withCount(GGUF, GGUF.indexOf(TOKENS) + TOKENS.length + 8)],
  ["a tensor whose size overflows", WEIGHTS, withTensor({ shape: [2 ** 32, 2 ** 32] })],
  ["a tensor whose offset overflows", WEIGHTS, withTensor({ data_offsets: ["MAX", 45_055] })],
  ["a config.json that nests a million deep", "config.json", Buffer.from(`{"a":${"[".repeat(1e6)}`)],
]) {
  test(`${what} is refused cheaply`, async (context) => {
    const stage = await startStage(context);
    const source = stage.host.put("m", { ...TINY, [name]: bytes }) + (name in TINY ? "" : name);
    const start = performance.now();
    await stage.assertFails(source, "invalid_model", /./);
    await assertCheap(context, stage, performance.now() - start);
    assert.deepEqual(await stage.entries(), []);
    await stage.assertLoads(stage.host.put("m", TINY), await undisturbed(TINY));
  });
}

const forEver = (body) => `{% for i in range(99999) %}{% for j in range(99999) %}${body}{% endfor %}{% endfor %}`;
const growing = (next) => `{% set ns = namespace(s="ab") %}${forEver(`{% set ns.s = ${next} %}`)}{{ ns.s }}`;

for (const [what, template] of [
  ["never ends", forEver("")],
  ["calls itself", "{% macro again() %}{{ again() }}{{ again() }}{% endmacro %}{{ again() }}"],
  ["prints for ever", forEver("x".repeat(10_000))],
  ["doubles a string with ~", growing("ns.s ~ ns.s")],
  ["doubles a string with +", growing("ns.s + ns.s")],
  ["doubles a string with *", growing("ns.s * 2")],
  ["doubles a string with join", growing("[ns.s, ns.s] | join")],
  ["doubles a string with replace", growing('ns.s.replace("a", "aa")')],
  [
    "doubles a string in a block",
    `{% set ns = namespace(s="ab") %}${forEver("{% set s %}{{ ns.s }}{{ ns.s }}{% endset %}{% set ns.s = s %}")}`,
  ],
]) {
  test(`a template that ${what} fails its chat cheaply, and the engine lives on`, async (context) => {
    const stage = await startStage(context);
    await stage.open(stage.host.put("m", { ...TINY, "chat_template.jinja": Buffer.from(template) }));
    const { code, milliseconds } = await stage.page.evaluate(
      async ([request, hangMs]) => {
        const start = performance.now();
        const code = await failure(engine.chat.completions.create(request, { signal: AbortSignal.timeout(hangMs) }));
        return { code, milliseconds: performance.now() - start };
      },
      [ask("hi"), HANG_MS],
    );
    assert.equal(code, "template_failed");
    assert.deepEqual(await stage.page.evaluate(() => answer(engine)), await undisturbed(TINY));
    await assertCheap(context, stage, milliseconds);
  });
}

test("names in an index cannot leave the model's folder", async (context) => {
  const stage = await startStage(context);
  const { host } = stage;
  const { [WEIGHTS]: weights, ...rest } = TINY;
  host.put("outside", TINY);
  const withShard = (name) => {
    const index = Buffer.from(JSON.stringify({ weight_map: { "model.norm.weight": name } }));
    return host.put("m", { ...rest, "part.safetensors": weights, "model.safetensors.index.json": index });
  };
  for (const prefix of [
    "../outside/",
    "..\\outside\\",
    "%2e%2e/outside/",
    ".\t./outside/",
    "/outside/",
    `${host.url}/outside/`,
  ])
    await stage.assertFails(withShard(prefix + WEIGHTS), "invalid_model", /index/);
  for (const { path } of host.take()) assert.match(path, /^\/m\/[\w.]+$/);
  await stage.assertLoads(withShard("part.safetensors"), await undisturbed(TINY));
});

test("settings and a request as Windows saves them read like clean ones", async (context) => {
  const stage = await startStage(context);
  const resaved = (json, nulls) =>
    `\ufeff${JSON.stringify({ ...nulls, ...Object.fromEntries(Object.entries(json).reverse()) }, null, "\t").replaceAll("\n", "\r\n")}\r\n`;
  const resave = (name, nulls) => ({ [name]: Buffer.from(resaved(JSON.parse(TINY[name]), nulls)) });
  const messy = {
    ...TINY,
    ...resave("config.json", {
      rope_scaling: null,
      sliding_window: null,
      quantization_config: null,
      text_config: null,
    }),
    ...resave("tokenizer_config.json", { chat_template: null, add_bos_token: null, unk_token: null }),
    ...resave("generation_config.json", { pad_token_id: null }),
    ...resave("tokenizer.json"),
    "chat_template.jinja": Buffer.from(`\ufeff${String(TINY["chat_template.jinja"]).replaceAll("\n", "\r\n")}`),
  };
  const chat = async (source, body) => {
    await stage.open(source);
    return stage.page.evaluate(async (body) => {
      const reply = await (await engine.fetch("/v1/chat/completions", { method: "POST", body })).json();
      await engine.dispose();
      return reply.choices ?? reply;
    }, body);
  };
  const clean = await chat("/models/tiny/", JSON.stringify(ask("hi")));
  assert.equal(clean[0].logprobs.content.length, 8);
  assert.deepEqual(
    await chat(stage.host.put("m", messy), resaved(ask("hi"), { stop: null, seed: null, n: null })),
    clean,
  );
});
