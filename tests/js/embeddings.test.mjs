// Embeddings against sentence-transformers, on every route, and through the official client.

import assert from "node:assert/strict";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import OpenAI from "openai";
import { assertSameOnEveryRoute, generated, loadIn, postersOf, replyOf, serveModel, useChromium } from "./routes.mjs";
import { ask, assertRefused, CHAT, FULL, inFull, post, RAW } from "./support.mjs";
import {
  cosine,
  EMBEDDINGS,
  floats,
  length,
  MINILM,
  MINILM_CASES,
  TINY_CASES,
  textsOf,
  worstCosine,
} from "./vectors.mjs";

const [BERT, TINY] = [generated("bert"), generated("tiny")];
const { texts: CASES, too_long: TOO_LONG } = TINY_CASES.bert;
const TEXTS = textsOf(CASES);
const chromium = useChromium();
const posters = postersOf(chromium);

const vectorsOf = (data) => data.map(({ embedding }) => embedding);
const tokensIn = (cases) => cases.reduce((sum, { ids }) => sum + ids.length, 0);

async function embedder(context, model, quantize) {
  const { url } = await serveModel(context, model, "--quantize", quantize);
  return (body) => post(url + EMBEDDINGS, body);
}

for (const [quantize, bound] of [
  ["none", 0.9999],
  ["q8_0", 0.999],
  ["int8", 0.997],
]) {
  test(`MiniLM at ${quantize} has a cosine of ${bound} with sentence-transformers on 50 texts`, async (context) => {
    const { texts, too_long } = MINILM_CASES;
    const embed = await embedder(context, MINILM, quantize);
    const { data, usage } = await replyOf(embed({ input: textsOf(texts) }));
    context.diagnostic(`the lowest is ${worstCosine(data, texts).toFixed(7)}`);
    assert.deepEqual([data.length, usage.prompt_tokens], [50, tokensIn(texts)]);
    assert.ok(worstCosine(data, texts) >= bound);
    assert.ok(vectorsOf(data).every((vector) => Math.abs(length(vector) - 1) < 1e-5));

    // Its positions would allow 512 tokens; sentence_bert_config.json allows 256.
    const justOver = `${texts.at(-1).text}${" a".repeat(257 - texts.at(-1).ids.length)}`;
    await assertRefused(await embed({ input: justOver }), 400, "context_length_exceeded");
    const cut = await replyOf(embed({ input: too_long.text, truncate: true }));
    assert.ok(cut.usage.prompt_tokens === 256 && worstCosine(cut.data, [too_long]) >= bound);
  });
}

test("MiniLM's tokenizer gives the ids of tokenizers, on those texts and 200 odd ones", async (context) => {
  const { texts, odd } = MINILM_CASES;
  const cases = [...texts.map(({ text, ids }) => ({ text, ids: ids.slice(1, -1) })), ...odd];
  const engine = await loadIn(await chromium.openPage(context), MINILM);
  const tokenize = (engine, texts) =>
    Promise.all(texts.map(async (text) => ({ text, ids: await engine.tokenize(text) })));
  assert.deepEqual(await engine.evaluate(tokenize, textsOf(cases)), cases);
});

const OVERLAYS = ["bert-cls", "bert-resaved"];
for (const name of ["bert", "bert.gguf", ...OVERLAYS, "qwen3-embedding", "qwen3-embedding.gguf"]) {
  test(`the generated ${name} is pooled, normalised and truncated as its files say`, async (context) => {
    let model = generated(name);
    if (OVERLAYS.includes(name)) {
      const path = join(chromium.scratch, name);
      for (const layer of [BERT, model]) await cp(layer.path, path, { recursive: true });
      model = { path };
    }
    const { texts, too_long } = TINY_CASES[name.replace(/\.gguf|-resaved/, "")];
    // A GGUF file has no limit but its positions, so it would cut elsewhere.
    const cases = name === "bert.gguf" ? texts : [...texts, too_long];
    const embed = await embedder(context, model, "none");
    const { data, usage } = await replyOf(embed({ input: textsOf(cases), truncate: true }));
    context.diagnostic(`the lowest cosine is ${worstCosine(data, cases).toFixed(7)}`);
    assert.equal(usage.prompt_tokens, tokensIn(cases));
    assert.ok(worstCosine(data, cases) >= 0.9999);
    for (const [at, { vector }] of cases.entries())
      assert.ok(Math.abs(length(data[at].embedding) / length(floats(vector)) - 1) < 1e-3);
  });
}

for (const [name, model, cases, quantize] of [
  ["the generated bert, unquantised,", BERT, FULL ? CASES : CASES.slice(0, 3), "none"],
  ...inFull(
    ["the generated bert, at int8,", BERT, CASES, "int8"],
    ...["mpnet", "embeddinggemma", "nomic-bert", "xlm-roberta", "roberta"].map((name) => [
      `the generated ${name}`,
      generated(name),
      CASES,
      "q8_0",
    ]),
    ["the generated qwen3-embedding", generated("qwen3-embedding"), TINY_CASES["qwen3-embedding"].texts, "q8_0"],
    ["MiniLM", MINILM, MINILM_CASES.texts.filter(({ text }) => ["hi", "", "😀😀😀"].includes(text)), "q8_0"],
  ),
]) {
  test(`${name} gives a text the same bits on all four routes, in any batch`, async (context) => {
    const texts = textsOf(cases);
    const inputs = [texts, [texts[1], ...texts.toReversed()], texts[0]];
    const requests = inputs.map((input) => [EMBEDDINGS, { input, encoding_format: "base64" }]);
    const answers = await assertSameOnEveryRoute(await chromium.openPage(context), model, requests, quantize);
    const [batch, shuffled, alone] = answers.map(vectorsOf);
    assert.equal(new Set(batch).size, texts.length);
    assert.deepEqual([shuffled, alone], [[batch[1], ...batch.toReversed()], [batch[0]]]);
  });
}

for (const [name, open] of Object.entries(posters)) {
  test(`${name} takes texts or ids, and answers in floats, in base64 or in fewer dimensions`, async (context) => {
    const send = await open(context, BERT, 160);
    const vectors = async (body) => vectorsOf((await replyOf(send(EMBEDDINGS, body))).data);
    const { object, model, data, usage } = await replyOf(send(EMBEDDINGS, { input: TEXTS }));
    assert.deepEqual([object, model], ["list", "bert"]);
    assert.deepEqual(usage, { prompt_tokens: tokensIn(CASES), total_tokens: tokensIn(CASES) });
    assert.ok(data.every((entry, at) => entry.object === "embedding" && entry.index === at));

    const whole = vectorsOf(data);
    assert.deepEqual((await vectors({ input: TEXTS, encoding_format: "base64" })).map(floats), whole);
    assert.deepEqual(await vectors({ input: CASES.map(({ ids }) => ids), encoding_format: "float" }), whole);
    assert.deepEqual(await vectors({ input: CASES[0].ids, dimensions: null, user: "u" }), [whole[0]]);
    assert.deepEqual(await vectors({ input: TEXTS[0], dimensions: 64, truncate: true }), [whole[0]]);
    const [typed, lowered] = await vectors({ input: ["a [SEP] b", "a [sep] b"] });
    assert.deepEqual(typed, lowered, "a typed control token stays text");
    const [short] = await vectors({ input: TEXTS[0], dimensions: 10 });
    assert.ok(cosine(short, whole[0].slice(0, 10)) > 1 - 1e-9 && Math.abs(length(short) - 1) < 1e-6);
  });

  test(`${name} refuses what cannot be embedded, and stays usable`, async (context) => {
    const send = await open(context, BERT, 160);
    const probe = async () => (await replyOf(send(EMBEDDINGS, { input: TEXTS }))).data;
    const before = await probe();
    for (const [param, values] of Object.entries({
      input: [null, 7, {}, [], [[]], [null], ["a", 5], [-1], [0.5], [10_000]],
      dimensions: [0, 65, 1.5, "8"],
      encoding_format: ["int8", 1],
      truncate: ["yes"],
    })) {
      for (const value of values) {
        const response = await send(EMBEDDINGS, { input: "a", [param]: value });
        assert.equal(response.status, 400, `${param}: ${JSON.stringify(value)}`);
        const { error } = await response.json();
        assert.ok(error.code === "invalid_request" && error.param.startsWith(param), JSON.stringify(error));
      }
    }
    await replyOf(send(EMBEDDINGS, { input: TOO_LONG.ids }));
    for (const input of [TOO_LONG.text, ["a", TOO_LONG.text], [...TOO_LONG.ids, 9]])
      await assertRefused(await send(EMBEDDINGS, { input, truncate: false }), 400, "context_length_exceeded");
    for (const path of [CHAT, RAW]) await assertRefused(await send(path, ask("hi")), 400, "unsupported_parameter");
    assert.deepEqual(await probe(), before);
  });

  test(`${name} tells a decoder that embeds from one that chats`, async (context) => {
    const [embeds, chats] = [
      await open(context, generated("qwen3-embedding")),
      await open(context, generated("qwen3")),
    ];
    await assertRefused(await embeds(CHAT, ask("hi")), 400, "unsupported_parameter");
    await assertRefused(await chats(EMBEDDINGS, { input: "hi" }), 400, "unsupported_parameter");
    await Promise.all([replyOf(embeds(EMBEDDINGS, { input: "hi" })), replyOf(chats(CHAT, ask("hi")))]);
  });
}

test("the openai client uses a chat model and an embedding model at once, from serve and in a page", async (context) => {
  const [chat, embed] = [ask("the cat", { max_tokens: 100 }), { model: "any", input: TEXTS }];
  const solo = [
    (await replyOf((await posters.serve(context, TINY))(CHAT, chat))).choices,
    (await replyOf((await embedder(context, BERT, "q8_0"))(embed))).data,
  ];

  const { url } = await serveModel(context, TINY, "--embedding-model", BERT.path);
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });
  const served = await Promise.all([client.chat.completions.create(chat), client.embeddings.create(embed)]);
  assert.deepEqual([served[0].choices, served[1].data], solo);
  const models = (await client.models.list()).data.map(({ id }) => id);
  assert.deepEqual(models, ["tiny", "bert"]);

  const page = await chromium.openPage(context);
  const both = async ([talker, embedder, chat, embed]) => {
    const { default: OpenAI } = await import("openai");
    const client = ({ fetch }) => new OpenAI({ fetch, apiKey: "none", dangerouslyAllowBrowser: true });
    const replies = [client(talker).chat.completions.create(chat), client(embedder).embeddings.create(embed)];
    const [{ choices }, { data }] = await Promise.all(replies);
    return [choices, data];
  };
  assert.deepEqual(await page.evaluate(both, [await loadIn(page, TINY), await loadIn(page, BERT), chat, embed]), solo);
});

test("dense layers load from a URL, from chosen files and in Node, and a long text reports progress", async (context) => {
  const gemma = generated("embeddinggemma");
  const request = { input: TOO_LONG.text.repeat(2) };
  const { url } = await serveModel(context, gemma, "--context-length", "4096");
  const expected = (await replyOf(post(url + EMBEDDINGS, request))).data;

  const page = await chromium.openPage(context);
  const embed = async ([source, request]) => {
    const { load } = await import("/samebit/index.js");
    const engine = await load(source ?? document.querySelector("input").files, { route: "cpu", contextLength: 4096 });
    let reports = 0;
    const { data } = await engine.embeddings.create(request, { onProgress: () => reports++ });
    return [data, reports > 14];
  };
  assert.deepEqual(await page.evaluate(embed, [gemma.source, request]), [expected, true]);
  await page.setContent("<input type=file webkitdirectory>");
  await page.setInputFiles("input", gemma.path);
  assert.deepEqual(await page.evaluate(embed, [undefined, request]), [expected, true]);

  const { load } = await import("../../pkg/dist/index.js");
  const inNode = await load(gemma.path, { contextLength: 4096 });
  context.after(() => inNode.dispose());
  assert.deepEqual((await inNode.embeddings.create(request)).data, expected);
});

test("an aborted batch leaves the engine with the same bits", async (context) => {
  const engine = await loadIn(await chromium.openPage(context), BERT);
  const [before, code, afterwards] = await engine.evaluate(async ({ embeddings }, input) => {
    const { data } = await embeddings.create({ input });
    const doomed = embeddings.create({ input: Array(2000).fill(input.at(-1)) }, { signal: AbortSignal.timeout(20) });
    return [data, await doomed.catch(({ code }) => code), (await embeddings.create({ input })).data];
  }, TEXTS);
  assert.deepEqual([code, afterwards], ["aborted", before]);
});
