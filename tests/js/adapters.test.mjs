// LoRA adapters through the package and the command line. tests/native holds them to PEFT.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { cache, inspect, load } from "../../pkg/dist/index.js";
import { run, SAMEBIT } from "../../scripts/programs.mjs";
import { files, serve } from "../../scripts/site.mjs";
import { generated, replyOf, serveModel, useChromium } from "./routes.mjs";
import { ask, inFull, post, RAW, scratchFolder } from "./support.mjs";

const LLAMA = generated("llama3");
const ADAPTERS = "tests/fixtures/adapters";
const FLAGS = ["--adapters", `peft=${ADAPTERS}/llama3-qv`, "--adapters", `gguf=${ADAPTERS}/llama3-all.gguf`];
const REQUESTS = ["peft", "gguf", "any"].map((model) => ask("the cat", { model }));
const chromium = useChromium();

/** The server's list, its digest, and its choices for each request. */
async function served(context) {
  const { url } = await serveModel(context, LLAMA, ...FLAGS);
  const get = async (path) => (await replyOf(fetch(url + path))).data;
  const replies = await Promise.all(REQUESTS.map((body) => replyOf(post(url + RAW, body))));
  const choices = replies.map((reply) => reply.choices);
  assert.equal(new Set(choices.map(JSON.stringify)).size, 3);
  return {
    ids: (await get("/v1/models")).map(({ id }) => id),
    digest: (await get("/v1/info"))[0].modelDigest,
    choices,
  };
}

async function answers(engine, requests) {
  const { data } = await (await engine.fetch("http://samebit.invalid/v1/models")).json();
  const replies = await Promise.all(requests.map((body) => engine.completions.create(body)));
  const choices = replies.map((reply) => reply.choices);
  return { ids: data.map(({ id }) => id), digest: engine.info.modelDigest, choices };
}

for (const route of ["cpu", ...inFull("gpu")]) {
  test(`a page's ${route} route takes adapters from chosen files and from a Blob, with the server's bits`, async (context) => {
    const expected = await served(context);
    assert.deepEqual(expected.ids, ["llama3", "gguf", "peft"]);
    const page = await chromium.openPage(context);
    await page.setContent("<input type=file webkitdirectory>");
    await page.setInputFiles("input", `${ADAPTERS}/llama3-qv`);
    const open = async ([source, route, bytes]) => {
      const adapters = { peft: document.querySelector("input").files, gguf: new Blob([new Uint8Array(bytes)]) };
      return (await import("/samebit/index.js")).load(source, { route, adapters });
    };
    const bytes = [...(await readFile(`${ADAPTERS}/llama3-all.gguf`))];
    const engine = await page.evaluateHandle(open, [LLAMA.source, route, bytes]);
    assert.deepEqual(await engine.evaluate(answers, REQUESTS), expected);
  });
}

test("adapters at URLs are cached beside their model, and load from there with no server", async (context) => {
  process.env.XDG_CACHE_HOME = scratchFolder();
  const site = await serve([files("/", "tests/fixtures")]);
  context.after(site.close);
  const source = `${site.url}/models/llama3/`;
  const adapters = { peft: `${site.url}/adapters/llama3-qv/`, gguf: `${site.url}/adapters/llama3-all.gguf` };
  const [plain, adapted] = [await inspect(source), await inspect(source, { adapters })];
  assert.ok(adapted.downloadBytes > plain.downloadBytes && adapted.memory.weights > plain.memory.weights);

  await cache.download(source, { adapters });
  site.close();
  const engine = await load(source, { adapters });
  context.after(() => engine.dispose());
  assert.deepEqual(engine.info.adapters, ["gguf", "peft"]);
  assert.deepEqual(await answers(engine, REQUESTS), await served(context));
});

test("a wrong adapters option is refused by name", async () => {
  const one = `./${ADAPTERS}/llama3-qv`;
  const tooMany = Object.fromEntries(Array.from({ length: 17 }, (_, index) => [index, one]));
  for (const adapters of [one, [one], { "": one }, { llama3: one }, tooMany, { other: `./${ADAPTERS}/lfm2-all` }])
    await assert.rejects(load(LLAMA.path, { adapters }), { code: "invalid_option", param: "adapters" });
});

test("samebit run answers with the first adapter", async () => {
  const flags = ["--prompt", "hi", "--max-tokens", "2", "--json", "--route", "cpu", ...FLAGS];
  assert.equal(JSON.parse((await run(SAMEBIT, ["run", LLAMA.path, ...flags])).stdout).model, "peft");
});
