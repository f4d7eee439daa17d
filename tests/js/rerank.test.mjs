// Reranking, from `serve` and in a page. tests/native/reranking.rs holds the scores to sentence-transformers'.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertSameOnEveryRoute, generated, loadIn, postersOf, replyOf, serveModel, useChromium } from "./routes.mjs";
import { ask, assertRefused, CHAT, inFull, post } from "./support.mjs";
import { EMBEDDINGS, RERANK, TINY_CASES, textsOf } from "./vectors.mjs";

const [RERANKER, BERT, TINY] = ["bert-reranker", "bert", "tiny"].map(generated);
const REQUEST = { query: "is the cat in the rain?", documents: textsOf(TINY_CASES.bert.texts) };
const chromium = useChromium();

for (const name of inFull("bert-reranker", "xlm-roberta-reranker")) {
  test(`the generated ${name} gives a pair the same bits on all four routes, in any batch`, async (context) => {
    const lists = [REQUEST.documents, REQUEST.documents.toReversed(), [REQUEST.documents[3]]];
    const requests = lists.map((documents) => [RERANK, { ...REQUEST, documents, return_documents: true }]);
    const answers = await assertSameOnEveryRoute(await chromium.openPage(context), generated(name), requests);
    const [all, reversed, alone] = answers.map((results) =>
      results.map((it) => [it.document.text, it.relevance_score]),
    );
    assert.equal(new Map(all.map((pair) => pair.toReversed())).size, REQUEST.documents.length);
    assert.deepEqual([reversed, alone], [all, all.filter(([text]) => text === REQUEST.documents[3])]);
  });
}

for (const [name, open] of Object.entries(postersOf(chromium))) {
  test(`${name} takes the fields of a request to rerank, refuses wrong ones, and stays usable`, async (context) => {
    const send = await open(context, RERANKER, 192);
    const results = async (more) => (await replyOf(send(RERANK, { ...REQUEST, ...more }))).results;
    const all = await results({ model: "any", top_n: null });
    assert.deepEqual(Object.keys(all[0]).slice(0, 2), ["index", "relevance_score"]);
    assert.ok(all.length === REQUEST.documents.length && all.every((result) => !("document" in result)));
    assert.deepEqual(await results({ top_n: 2 }), all.slice(0, 2));
    assert.deepEqual(await results({ top_n: 99, documents: REQUEST.documents.map((text) => ({ text })) }), all);
    assert.deepEqual(await results({ documents: [] }), []);
    const ties = await results({ documents: ["a [SEP] b", "a [sep] b", "a [SEP] b"] });
    assert.deepEqual(
      ties.map(({ index, relevance_score }) => [index, relevance_score]),
      [0, 1, 2].map((index) => [index, ties[0].relevance_score]),
      "a typed control token stays text, and equal scores keep their order",
    );

    for (const [param, code, values] of [
      ["query", "invalid_request", [null, 7, ["a"]]],
      ["documents", "invalid_request", [null, "a", [null], [{ title: "a" }], Array(2049).fill("")]],
      ["top_n", "invalid_request", [-2, 1.5, "3"]],
      ["return_documents", "invalid_request", ["yes"]],
      ["prompt_name", "invalid_request", ["query"]],
      ["rank_fields", "unsupported_parameter", [["title"]]],
      ["raw_scores", "unsupported_parameter", [false]],
    ]) {
      for (const value of values) {
        const { error } = await (await send(RERANK, { ...REQUEST, [param]: value })).json();
        assert.ok(error?.code === code && error.param.startsWith(param), `${param}: ${JSON.stringify(error)}`);
      }
    }
    await assertRefused(await send(CHAT, ask("hi")), 400, "unsupported_parameter");
    await assertRefused(await send(EMBEDDINGS, { input: "hi" }), 400, "unsupported_parameter");
    assert.deepEqual(await results({}), all);
  });
}

test("serve puts a reranker beside a chat model and an embedding model, and a page's remote finds it", async (context) => {
  const flags = ["--rerank-model", RERANKER.path, "--embedding-model", BERT.path, "--allow-origin", "*"];
  const { url } = await serveModel(context, TINY, ...flags);
  const asked = [post(url + RERANK, REQUEST), post(url + EMBEDDINGS, { input: "a" }), post(url + CHAT, ask("hi"))];
  const replies = await Promise.all(asked.map(replyOf));
  assert.deepEqual(
    replies.map(({ model }) => model),
    ["bert-reranker", "bert", "tiny"],
  );

  const page = await chromium.openPage(context);
  const engine = await loadIn(page, { source: "/nowhere/bert-reranker/" }, { remote: url });
  const onDevice = await loadIn(page, RERANKER);
  const answer = async (engine, request) => [(await engine.rerank(request)).results, engine.info.answeredBy];
  assert.deepEqual(await engine.evaluate(answer, REQUEST), [replies[0].results, "server"]);
  assert.deepEqual(await onDevice.evaluate(answer, REQUEST), [replies[0].results, "device"]);

  await assert.rejects(serveModel(context, TINY, "--rerank-model", BERT.path), /--rerank-model names bert/);
  const without = await serveModel(context, BERT);
  await assertRefused(await post(without.url + RERANK, REQUEST), 400, "unsupported_parameter");
});

test("a long list reports progress, runs in batches, and can be cancelled", async (context) => {
  const engine = await loadIn(await chromium.openPage(context), RERANKER);
  const outcome = await engine.evaluate(async (engine, request) => {
    const before = await engine.rerank(request);
    const controller = new AbortController();
    const reports = [];
    const onProgress = (progress) => reports.push(progress) === 40 && controller.abort();
    const documents = Array(2048).fill("the cat sat on the mat");
    const code = await engine
      .rerank({ ...request, documents }, { signal: controller.signal, onProgress })
      .catch((it) => it.code);
    const [{ total, processed }, stats] = [reports.at(-1), await engine.stats()];
    const isSame = JSON.stringify(await engine.rerank(request)) === JSON.stringify(before);
    return [code, processed > 0 && processed < total, stats.mostSequences > 1, isSame, engine.info.reranks];
  }, REQUEST);
  assert.deepEqual(outcome, ["aborted", true, true, true, true]);
});
