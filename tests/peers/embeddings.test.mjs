// All of MiniLM's texts on every route, which takes a software GPU minutes. `make test-full` runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertSameOnEveryRoute, useChromium } from "../js/routes.mjs";
import { EMBEDDINGS, MINILM, MINILM_CASES, textsOf, worstCosine } from "../js/vectors.mjs";

const chromium = useChromium();

for (const [quantize, bound] of [
  ["q8_0", 0.999],
  ["int8", 0.997],
  ["none", 0.9999],
]) {
  test(`MiniLM at ${quantize} gives 50 texts the same bits on all four routes`, async (context) => {
    const requests = [[EMBEDDINGS, { input: textsOf(MINILM_CASES.texts) }]];
    const [data] = await assertSameOnEveryRoute(await chromium.openPage(context), MINILM, requests, quantize);
    assert.ok(worstCosine(data, MINILM_CASES.texts) >= bound);
  });
}
