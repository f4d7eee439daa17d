// `inspect`, and the cache's `has`, `download` and `delete`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { QUIRKS } from "./faulty-server.mjs";
import { fixture, folder, hollow, MIB, PAGE, parseSafetensors, safetensors, WEIGHTS, widened } from "./model-files.mjs";
import { useStages } from "./stage.mjs";
import { FULL, until } from "./support.mjs";

const { startStage, undisturbed } = useStages();
const TINY = folder("tiny");
const LARGE = widened(12, 1);
const GGUF = { "model.gguf": fixture("tiny-q8_0.gguf") };

/** The filler does not repeat itself, so bytes that a server has shifted would show. */
function withLongHeader(files, length) {
  const { tensors, data } = parseSafetensors(files[WEIGHTS]);
  const filler = Array.from({ length: length / 6 }, (_, index) => index)
    .join()
    .slice(0, length - 10_000);
  return { ...files, [WEIGHTS]: safetensors(JSON.stringify({ __metadata__: { filler }, ...tensors }), data) };
}

function inspect(stage, source, options = {}) {
  const look = async ([source, options]) => {
    const { error, ...found } = await inspect(source, options);
    return { ...found, error: error && describe(error) };
  };
  return stage.page.evaluate(look, [source, { hub: stage.host.hub, route: "cpu", threads: 1, ...options }]);
}

const withCache = (stage, method, ...args) =>
  stage.page.evaluate(([method, args]) => cache[method](...args).catch(describe), [method, args]);
const sentInAll = (host) => host.take().reduce((sum, { name, sent }) => sum + (name === "listing" ? 0 : sent), 0);

test("inspect reads a header and at most 2 MiB more, stores nothing, and agrees with the load", async (context) => {
  const stage = await startStage(context);
  stage.host.publish("a/large", LARGE);
  for (const [source, kind, options, headerBytes = 0] of [
    ["a/large", "chat", { quantize: "q4_0", contextLength: 128 }],
    [stage.host.put("long", withLongHeader(LARGE, 5 * MIB)), "chat", {}, 5 * MIB],
    [`${stage.host.put("g", GGUF)}model.gguf`, "chat", { route: FULL ? "gpu" : "cpu" }],
    [stage.host.put("gemma", folder("gemma4")), "chat", { route: "auto" }],
    [stage.host.put("gpt2", folder("gpt2")), "text", {}],
  ]) {
    const entries = await stage.entries();
    const found = await inspect(stage, source, options);
    assert.ok(stage.host.sent(WEIGHTS) <= headerBytes + 2 * MIB, `${stage.host.sent(WEIGHTS)} bytes were sent`);
    assert.deepEqual(await stage.entries(), entries);
    stage.host.take();
    const { info, events } = await stage.attempt(source, options);
    const { route, memory, contextLength } = info;
    const downloadBytes = sentInAll(stage.host);
    const expected = { runs: true, error: null, kind, inputs: ["text"], route, memory, contextLength, downloadBytes };
    assert.deepEqual([found, events], [{ ...expected, cachedBytes: 0 }, []]);
    assert.deepEqual(await inspect(stage, source, options), { ...expected, cachedBytes: downloadBytes });
    assert.deepEqual(stage.host.take(), []);
  }
  assert.equal((await inspect(stage, "/models/bert/")).kind, "embedding");
});

test("inspect gives the error that the load gives", async (context) => {
  const stage = await startStage(context);
  for (const [files, options] of [
    [{ ...TINY, "config.json": Buffer.from('{"model_type": "unheard_of"}') }],
    [{ ...TINY, [WEIGHTS]: TINY[WEIGHTS].subarray(0, 100_000) }],
    [{ "config.json": PAGE }],
    [{}],
    [TINY, { cacheTokens: 2 }],
    [hollow("tiny", 96, 1 << 24), { quantize: "none" }],
  ]) {
    const source = stage.host.put("m", files);
    const { runs, error, kind, downloadBytes } = await inspect(stage, source, options);
    assert.deepEqual([runs, error.code], [false, (await stage.attempt(source, options)).error.code]);
    // A model that is too large for this device is still described.
    if (error.code === "out_of_memory") assert.ok(kind === "chat" && downloadBytes > 2 ** 32);
  }
  const aborted = () => failure(inspect("/models/tiny/", { signal: AbortSignal.abort() }));
  assert.equal(await stage.page.evaluate(aborted), "aborted");
  await stage.untilNoWorkers();
});

test("inspect lives with hosts that get ranges wrong", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", withLongHeader(TINY, 3 * MIB));
  const expected = await inspect(stage, source);
  assert.equal(expected.runs, true);
  for (const [name, quirk] of Object.entries(QUIRKS)) {
    stage.host.fault = () => quirk;
    assert.deepEqual({ [name]: await inspect(stage, source) }, { [name]: expected });
  }
});

test("a download can be stopped, goes on later, and leaves the load nothing to fetch", async (context) => {
  const stage = await startStage(context);
  const [source, stall] = [stage.host.put("m", LARGE), stage.host.stallAt(10 * MIB)];
  const download = (source) => {
    globalThis.latest = { progress: [], controller: new AbortController() };
    const onProgress = (progress) => latest.progress.push(progress);
    return failure(cache.download(source, { onProgress, signal: latest.controller.signal }));
  };
  const stopped = stage.page.evaluate(download, source);
  await until(async () => stall.reached && (await stage.entries())[0].bytes > 8 * MIB);
  // This must not wait for the download's lock.
  const { cachedBytes, downloadBytes } = await inspect(stage, source);
  assert.ok(cachedBytes > 8 * MIB && cachedBytes < downloadBytes);
  await stage.page.evaluate(() => latest.controller.abort());
  assert.deepEqual([await stopped, await withCache(stage, "has", source)], ["aborted", false]);

  stage.host.take();
  assert.equal(await stage.page.evaluate(download, source), "no error");
  assert.ok(stage.host.sent(WEIGHTS) < 5 * MIB);
  const { length } = LARGE[WEIGHTS];
  const last = await stage.page.evaluate(() => latest.progress.at(-1));
  assert.deepEqual(
    [last, await withCache(stage, "has", source)],
    [{ phase: "weights", loaded: length, total: length }, true],
  );
  await stage.assertWarm(source, await undisturbed(LARGE));
  await stage.untilNoWorkers();
});

test("a download that cannot be kept, or has nothing to fetch, fails", async (context) => {
  const stage = await startStage(context);
  await stage.setQuota(MIB);
  assert.equal((await withCache(stage, "download", stage.host.put("m", LARGE))).code, "storage_failed");
  assert.ok(stage.host.sent(WEIGHTS) < LARGE[WEIGHTS].length);
  assert.equal((await withCache(stage, "download", `${stage.host.url}/absent/`)).code, "model_not_found");
  assert.equal(await stage.page.evaluate(() => failure(cache.download(new Blob(["GGUF"])))), "invalid_option");
  assert.deepEqual(await stage.entries(), []);
});

test("a source names one entry, in any spelling, and a model's name all that have it", async (context) => {
  const stage = await startStage(context);
  const { hub } = stage.host;
  stage.host.publish("a/b", TINY);
  const [one, two] = ["one", "two"].map((name) => `${stage.host.put(name, GGUF)}model.gguf`);
  const here = new URL("/models/tiny/", stage.site.url).href;
  const sources = [one, `${one}?v=2`, two, "a/b", here];
  for (const source of sources) await withCache(stage, "download", source, { hub });
  const left = async () => (await stage.entries()).map(({ source }) => source).sort();
  assert.deepEqual(await left(), sources.toSorted());
  for (const [source, options] of [["a/b"], ["hf.co/a/b/tree/main", { hub }], ["/models/tiny/config.json"], [two]]) {
    assert.equal(await withCache(stage, "has", source, options), true, source);
  }
  for (const [source, options] of [["a/b", { hub: `${hub}2` }], ["a/b:Q4_0"], [`${two}?v=2`], ["not a name"]]) {
    assert.deepEqual(
      [await withCache(stage, "has", source, options), await withCache(stage, "delete", source, options)],
      [false, false],
      source,
    );
  }
  assert.equal(await withCache(stage, "delete", one), true);
  assert.equal(await withCache(stage, "delete", "/models/tiny/"), true);
  assert.deepEqual(await left(), [`${one}?v=2`, two, "a/b"].sort());
  assert.equal(await withCache(stage, "delete", "model.gguf"), true);
  assert.deepEqual(await left(), ["a/b"]);
});

test("an entry whose manifest has no source is listed with one, and found by it", async (context) => {
  const stage = await startStage(context);
  stage.host.publish("a/b", TINY);
  const sources = [`${stage.host.put("g", GGUF)}model.gguf`, stage.host.put("m", TINY), "a/b"];
  const signed = `${sources[0]}?key=1`;
  for (const source of [...sources, signed]) await stage.attempt(source);
  await stage.page.evaluate(async () => {
    const root = await navigator.storage.getDirectory();
    for await (const entry of (await (await root.getDirectoryHandle("samebit")).getDirectoryHandle("v1")).values()) {
      const handle = await entry.getFileHandle("entry.json");
      const { source: _, ...manifest } = JSON.parse(await (await handle.getFile()).text());
      await new Blob([JSON.stringify(manifest)]).stream().pipeTo(await handle.createWritable());
    }
  });
  assert.deepEqual((await stage.entries()).map(({ source }) => source).sort(), [...sources, null].sort());
  await stage.assertWarm(sources[1], await undisturbed(TINY));
  for (const source of [signed, ...sources]) assert.equal(await withCache(stage, "delete", source), true, source);
  assert.deepEqual(await stage.entries(), []);
});
