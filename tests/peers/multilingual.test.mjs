// Real multilingual and prefixed embedders, against sentence-transformers. `make test-full` runs this.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { downloaded, loadIn, serveModel, useChromium } from "../js/routes.mjs";
import { post } from "../js/support.mjs";
import { EMBEDDINGS, textsOf, worstCosine } from "../js/vectors.mjs";

const CASES = JSON.parse(await readFile("tests/fixtures/embeddings-multilingual.json"));
const chromium = useChromium();

for (const [name, cases] of Object.entries(CASES)) {
  for (const [quantize, bound] of [
    ["none", 0.9999],
    ["q8_0", 0.999],
  ]) {
    test(`${name} at ${quantize} has a cosine of ${bound} on 50 texts, and the same bits in Chromium`, async (context) => {
      const request = { input: textsOf(cases), truncate: true };
      const { url } = await serveModel(context, downloaded(name), "--quantize", quantize);
      const { data, usage } = await (await post(url + EMBEDDINGS, request)).json();
      context.diagnostic(`the lowest is ${worstCosine(data, cases).toFixed(7)}`);
      assert.equal(usage.prompt_tokens, cases.flatMap(({ ids }) => ids).length);
      assert.ok(worstCosine(data, cases) >= bound);

      const engine = await loadIn(await chromium.openPage(context), downloaded(name), { route: "cpu", quantize });
      const inPage = await engine.evaluate((engine, request) => engine.embeddings.create(request), request);
      assert.deepEqual(inPage.data, data);
    });
  }
}
