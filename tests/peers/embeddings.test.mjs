// MiniLM's texts on every route, which takes a software GPU minutes. `make test-full` runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertSameOnEveryRoute, useChromium } from "../js/routes.mjs";
import { EMBEDDINGS, MINILM, MINILM_CASES, textsOf, worstCosine } from "../js/vectors.mjs";

const chromium = useChromium();

const ALL = MINILM_CASES.texts;
const SOME = ALL.filter((_, index) => index % 5 === 0);

for (const [quantize, bound, texts] of [
  ["q8_0", 0.999, ALL],
  ["int8", 0.997, SOME],
  ["none", 0.9999, SOME],
]) {
  test(`MiniLM at ${quantize} gives ${texts.length} texts the same bits on all four routes`, async (context) => {
    const requests = [[EMBEDDINGS, { input: textsOf(texts) }]];
    const [data] = await assertSameOnEveryRoute(await chromium.openPage(context), MINILM, requests, quantize);
    assert.ok(worstCosine(data, texts) >= bound);
  });
}
