// Real multilingual and prefixed embedders and a reranker, against sentence-transformers. `make test-full` runs this.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { downloaded, loadIn, serveModel, useChromium } from "../js/routes.mjs";
import { post } from "../js/support.mjs";
import { EMBEDDINGS, RERANK, textsOf, worstCosine } from "../js/vectors.mjs";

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

for (const quantize of ["none", "q8_0"]) {
  test(`ms-marco-MiniLM at ${quantize} is within 0.1 of its logits, with the same bits in Chromium`, async (context) => {
    const model = downloaded("cross-encoder/ms-marco-MiniLM-L6-v2");
    const { url } = await serveModel(context, model, "--quantize", quantize);
    const engine = await loadIn(await chromium.openPage(context), model, { quantize });
    const errors = [];
    for (const { query, documents } of JSON.parse(await readFile("tests/fixtures/rerank-ms-marco.json"))) {
      const request = { query, documents: textsOf(documents) };
      const { results, usage } = await (await post(url + RERANK, request)).json();
      assert.equal(
        usage.total_tokens,
        documents.reduce((sum, { tokens }) => sum + tokens, 0),
      );
      errors.push(...results.map(({ index, relevance_score }) => Math.abs(relevance_score - documents[index].score)));
      assert.deepEqual((await engine.evaluate((engine, request) => engine.rerank(request), request)).results, results);
    }
    context.diagnostic(`the largest error of ${errors.length} is ${Math.max(...errors).toFixed(4)}`);
    assert.ok(errors.length === 204 && Math.max(...errors) < 0.1);
  });
}
