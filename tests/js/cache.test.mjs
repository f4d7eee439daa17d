// The cache in a browser's private file system: warm loads, damage, several tabs, and storage that fails.

import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { test } from "node:test";
import { launchFirefox } from "../../scripts/browsers.mjs";
import { ROOT, serve, TEST_SITE } from "../../scripts/site.mjs";
import { Host } from "./faulty-server.mjs";
import { fixture, flipped, folder, MIB, WEIGHTS, widened } from "./model-files.mjs";
import { readStored, removeStored, storedSizes, writeStored } from "./opfs.mjs";
import { ofType, startOnDisk, TESTS, useStages } from "./stage.mjs";
import { inFull, until } from "./support.mjs";

const { startStage, undisturbed } = useStages();
const [TINY, GEMMA4] = [folder("tiny"), folder("gemma4")];
const [Q8, Q4] = ["tiny-q8_0.gguf", "tiny-q4_0.gguf"].map((name) => ({ [name]: fixture(name) }));
/** Three blocks, the last a short one. */
const MODEL = widened(10, 1);
const [BLOCK, OVERLAP] = [4 * MIB, 16 << 10];
const storedBytes = async (page) => Object.values(await storedSizes(page)).reduce((sum, size) => sum + size, 0);

test("a warm load makes no request, for any kind of source, after the browser has restarted", async (context) => {
  const stage = await startOnDisk(context);
  const { host } = stage;
  const parts = [1, 2, 3].map((part) => `qwen3-split-0000${part}-of-00003.gguf`);
  const [split, sharded] = [Object.fromEntries(parts.map((name) => [name, fixture(name)])), folder("llama3")];
  host.publish("owner/folder", TINY);
  host.publish("owner/gguf", { ...Q8, ...Q4 });
  const sources = [
    ["owner/folder", TINY],
    ["owner/gguf", Q8],
    ["owner/gguf:Q4_0", Q4],
    [host.put("sharded", sharded), sharded],
    [host.put("split", split) + parts[1], split],
    [host.put("gemma4", GEMMA4).slice(0, -1), GEMMA4],
  ];
  for (const [source, files] of sources) await stage.assertLoads(source, await undisturbed(files));
  await stage.restart();
  for (const [source, files] of sources)
    assert.deepEqual((await stage.assertWarm(source, await undisturbed(files))).events, []);
  assert.deepEqual(
    (await stage.entries()).map(({ complete }) => complete),
    sources.map(() => true),
  );

  // The files are kept, not what one set of options made of them.
  const { answer } = await stage.attempt("owner/folder", { quantize: "none", cache: false });
  assert.notDeepEqual(answer, await undisturbed(TINY));
  await stage.assertWarm("owner/folder", answer, { quantize: "none" });
});

test("two hubs, or two queries, are two entries", async (context) => {
  const [stage, mirror] = [await startStage(context), await Host.start(context)];
  stage.host.publish("owner/model", Q8);
  mirror.publish("owner/model", Q4);
  await stage.assertLoads("owner/model", await undisturbed(Q8));
  await stage.assertLoads("owner/model", await undisturbed(Q4), { hub: mirror.hub });
  for (const [version, files] of [Q8, Q4].entries()) {
    const source = `${stage.host.put("m", { "m.gguf": Object.values(files)[0] })}m.gguf?version=${version}`;
    await stage.assertLoads(source, await undisturbed(files));
  }
});

test("cache: false neither reads nor writes, and Files and blob: URLs are not stored", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", TINY);
  await stage.assertLoads(source, await undisturbed(TINY), { cache: false });
  const outcomes = await stage.page.evaluate(async () => {
    const blob = await (await fetch("/models/tiny-q8_0.gguf")).blob();
    return [await attempt(blob), await attempt(URL.createObjectURL(blob))];
  });
  for (const { answer, events } of outcomes) assert.deepEqual([answer, events], [await undisturbed(Q8), []]);
  assert.deepEqual(await storedSizes(stage.page), {});

  await stage.assertLoads(source, await undisturbed(TINY));
  stage.host.put("m", GEMMA4);
  await stage.assertLoads(source, await undisturbed(GEMMA4), { cache: false });
  await stage.assertWarm(source, await undisturbed(TINY));
  await stage.assertFails(source, "invalid_option", /cache/, { cache: "sometimes" });
});

for (const [kind, place] of [
  ["a repository", (host, files) => host.publish("owner/model", files) && "owner/model"],
  ["a URL", (host, files) => host.put("m", files)],
]) {
  test(`cache: "update" fetches ${kind} again only if it has changed, and works offline`, async (context) => {
    const [stage, changed] = [await startStage(context, { hurry: true }), widened(10, 2)];
    const [{ host }, update] = [stage, { cache: "update" }];
    // The browser's own cache must not answer for the server.
    host.fault = () => ({ headers: { "cache-control": "max-age=3600" } });
    const source = place(host, MODEL);
    await stage.assertLoads(source, await undisturbed(MODEL));
    host.take();
    await stage.assertLoads(source, await undisturbed(MODEL), update);
    assert.ok(host.requests.length > 0 && host.sent(WEIGHTS) < 8 * MIB, `${host.sent(WEIGHTS)} bytes`);

    place(host, changed);
    await stage.assertWarm(source, await undisturbed(MODEL));
    await stage.assertLoads(source, await undisturbed(changed), update);
    await stage.assertWarm(source, await undisturbed(changed));
    assert.ok((await storedBytes(stage.page)) < 11 * MIB, "the old files are gone");

    host.fault = () => ({ reset: true });
    await stage.assertLoads(source, await undisturbed(changed), update);
    await stage.assertWarm(source, await undisturbed(changed));
  });
}

test("a damaged block is repaired by fetching that block, and a damaged entry.json by starting again", async (context) => {
  const [stage, expected] = [await startStage(context), await undisturbed(MODEL)];
  const { host, page } = stage;
  host.publish("owner/model", MODEL);
  await stage.assertLoads("owner/model", expected);
  const paths = Object.keys(await storedSizes(page));
  for (const path of paths) assert.match(path, /^samebit\/v1\/[^/]+\/(entry\.json|[^/]+\.\d+)$/);
  const stem = paths.find((path) => path.endsWith(".2")).slice(0, -1);
  const rewrite = (change) => async (path) => writeStored(page, path, change(await readStored(page, path)));

  for (const [what, index, damage] of [
    ["a flipped bit", 1, rewrite((bytes) => flipped(bytes, 1_000_001))],
    ["a short block", 1, rewrite((bytes) => bytes.subarray(0, MIB))],
    ["a missing block", 1, (path) => removeStored(page, path)],
    ...inFull(
      ["a flipped bit in the header", 0, rewrite((bytes) => flipped(bytes, 20))],
      ["a flipped bit in the checksum", 2, rewrite((bytes) => flipped(bytes, bytes.length - 1))],
      ["an empty block", 2, rewrite(() => Buffer.alloc(0))],
      ["another block in its place", 1, async (path) => writeStored(page, path, await readStored(page, `${stem}0`))],
    ),
  ]) {
    await damage(stem + index);
    host.take();
    await stage.assertLoads("owner/model", expected);
    const fetched = host.take().filter(({ name }) => name);
    assert.deepEqual(
      fetched.map(({ name, start }) => [name, start]),
      [[WEIGHTS, Math.max(0, index * BLOCK - OVERLAP)]],
      what,
    );
    await stage.assertWarm("owner/model", expected);
  }

  for (const damage of [
    rewrite((bytes) => bytes.subarray(0, 40)),
    rewrite(() => Buffer.from("[]")),
    (path) => removeStored(page, path),
  ]) {
    await damage(paths.find((path) => path.endsWith("entry.json")));
    await stage.entries();
    await stage.assertLoads("owner/model", expected);
    await stage.assertWarm("owner/model", expected);
    assert.ok((await storedBytes(page)) < 11 * MIB, "no block is left behind");
  }
});

test("a repair does not mix in a block of a file that has since changed", async (context) => {
  const [stage, changed] = [await startStage(context), widened(10, 2)];
  stage.host.fault = () => ({ hides: true });
  const source = stage.host.put("m", MODEL);
  await stage.assertLoads(source, await undisturbed(MODEL));
  await removeStored(
    stage.page,
    Object.keys(await storedSizes(stage.page)).find((path) => path.endsWith(".1")),
  );
  stage.host.put("m", changed);
  await stage.assertLoads(source, await undisturbed(changed));
  await stage.assertWarm(source, await undisturbed(changed));
});

/** One tab stalls in the third block, and a second has joined it. */
async function twoTabs(context) {
  const stage = await startStage(context);
  const tabs = [await stage.newTab(), await stage.newTab()];
  stage.host.publish("owner/model", MODEL);
  const [early, stall] = [3 * MIB, 9 * MIB].map((offset) => stage.host.stallAt(offset));
  const outcomes = [];
  for (const tab of tabs) {
    outcomes.push(stage.attempt("owner/model", {}, tab).catch(() => "closed"));
    await until(() => early.reached);
    // The second tab learns how far the first is, although nothing moves.
    await tab.waitForFunction(() => globalThis.latest?.progress.some(({ loaded }) => loaded > 0));
  }
  early.resume();
  await until(() => stall.reached);
  for (const tab of tabs) await tab.waitForFunction(() => latest.progress.some(({ loaded }) => loaded > 5 << 20));
  return { stage, tabs, stall, outcomes };
}

test("two tabs download once, both see the progress, and the second says that it waits", async (context) => {
  const { stage, tabs, stall, outcomes } = await twoTabs(context);
  await tabs[1].waitForFunction(() => latest.events.length > 0);
  stall.resume();
  const ended = await Promise.all(outcomes);
  for (const { answer } of ended) assert.deepEqual(answer, await undisturbed(MODEL));
  assert.deepEqual(
    ended.map(({ events }) => ofType(events, "waiting").length),
    [0, 1],
  );
  assert.equal(stage.host.sent(WEIGHTS), MODEL[WEIGHTS].length);
});

for (const [what, leave] of [
  ["closes", (tab) => tab.close()],
  ["aborts", (tab) => tab.evaluate(() => latest.controller.abort())],
]) {
  test(`the second tab takes the download over when the first ${what}`, async (context) => {
    const { stage, tabs, outcomes } = await twoTabs(context);
    await leave(tabs[0]);
    assert.deepEqual((await outcomes[1]).answer, await undisturbed(MODEL));
    assert.ok(stage.host.requestsFor(WEIGHTS).at(-1).start >= BLOCK - OVERLAP);
    await stage.assertWarm("owner/model", await undisturbed(MODEL));
  });
}

test("a tab that stops waiting leaves the other's download alone", async (context) => {
  const { tabs, stall, outcomes } = await twoTabs(context);
  await tabs[1].evaluate(() => latest.controller.abort());
  assert.equal((await outcomes[1]).error.code, "aborted");
  stall.resume();
  assert.deepEqual((await outcomes[0]).answer, await undisturbed(MODEL));
});

test("three tabs that start together download once, and read one stored table together", async (context) => {
  const [stage, expected] = [await startStage(context), await undisturbed(GEMMA4)];
  const [source, tabs] = [stage.host.put("m", GEMMA4), [stage.page, await stage.newTab(), await stage.newTab()]];
  await Promise.all(tabs.map((tab) => tab.evaluate((source) => openEngine(source).then(() => {}), source)));
  assert.equal(stage.host.sent(WEIGHTS), GEMMA4[WEIGHTS].length);
  assert.deepEqual(
    await Promise.all(tabs.map((tab) => tab.evaluate(() => answer(engine)))),
    tabs.map(() => expected),
  );
});

test("list, delete and clear", async (context) => {
  const stage = await startStage(context);
  const { host, page } = stage;
  const remove = (name) => page.evaluate((name) => cache.delete(name), name);
  assert.deepEqual([await stage.entries(), await remove("owner/model")], [[], false]);
  await writeStored(page, "app/notes", Buffer.from("the app's own"));
  const commit = host.publish("owner/model", TINY);
  const urls = ["a.gguf", "b.gguf"].map((name) => host.put(name, { [name]: Q8["tiny-q8_0.gguf"] }) + name);
  for (const source of ["owner/model", ...urls]) await stage.attempt(source);

  const entries = await stage.entries();
  const [repository, file] = ["owner/model", "a.gguf"].map((name) => entries.find(({ model }) => model === name));
  assert.deepEqual(Object.keys(file).sort(), ["bytes", "complete", "id", "model", "revision", "source"]);
  assert.deepEqual([entries.length, repository.revision, file.revision, file.complete], [3, commit, null, true]);
  assert.ok(file.bytes >= 99_200 && file.bytes < 105_000, `${file.bytes} bytes`);

  for (const name of ["", "..", "../../app", "owner"]) assert.equal(await remove(name), false, name);
  assert.deepEqual([await remove("owner/model"), await remove(file.id), await remove(file.id)], [true, true, false]);
  assert.deepEqual(
    (await stage.entries()).map(({ model }) => model),
    ["b.gguf"],
  );
  await stage.assertWarm(urls[1], await undisturbed(Q8));
  await page.evaluate(() => cache.clear());
  assert.deepEqual([await stage.entries(), Object.keys(await storedSizes(page))], [[], ["app/notes"]]);
  await stage.assertLoads("owner/model", await undisturbed(TINY));
  assert.ok(host.sent(WEIGHTS) > 0);
});

test("an entry is busy while it loads or its table is in use, and free once its weights are in memory", async (context) => {
  const stage = await startStage(context);
  const { host, page } = stage;
  const removals = (name) =>
    page.evaluate((name) => Promise.all([cache.delete(name), cache.clear()].map(failure)), name);
  host.publish("owner/model", TINY);
  host.publish("owner/gemma4", GEMMA4);

  const stall = host.stallAt(100_000);
  const opened = stage.open("owner/model");
  await until(() => stall.reached);
  assert.deepEqual(await removals("owner/model"), ["cache_busy", "cache_busy"]);
  stall.resume();
  await opened;
  assert.equal(await page.evaluate(() => cache.delete("owner/model")), true);
  assert.deepEqual(await page.evaluate(() => answer(engine).finally(engine.dispose)), await undisturbed(TINY));

  await stage.open("owner/gemma4");
  assert.deepEqual(await removals("owner/gemma4"), ["cache_busy", "cache_busy"]);
  assert.deepEqual(await page.evaluate(() => answer(engine).finally(engine.dispose)), await undisturbed(GEMMA4));
  assert.equal(await page.evaluate(() => cache.delete("owner/gemma4")), true);
});

for (const [what, probe, quota] of [
  ["absent", { hide: ["storage"] }],
  ["failing", { writeError: "UnknownError" }],
  ["full", {}, 1000],
  ["filled by the first block", {}, 6 * MIB],
]) {
  test(`with storage ${what}, a model loads, says so once and leaves no blocks`, async (context) => {
    const stage = await startStage(context, probe);
    await stage.setQuota(quota);
    const source = stage.host.put("m", MODEL);
    for (const [url, files] of [
      [source, MODEL],
      ...(quota > MIB ? [] : [[stage.host.put("gemma4", GEMMA4), GEMMA4]]),
    ]) {
      const { events } = await stage.assertLoads(url, await undisturbed(files));
      assert.deepEqual(
        events.map(({ type }) => type),
        ["not_cached"],
      );
      assert.match(events[0].message, /storage/);
      assert.deepEqual([await stage.entries(), await storedBytes(stage.page)], [[], 0]);
    }
    stage.probe = {};
    await stage.setQuota();
    assert.deepEqual(ofType((await stage.assertLoads(source, await undisturbed(MODEL))).events, "not_cached"), []);
    await stage.assertWarm(source, await undisturbed(MODEL));
  });
}

test("an estimate that is too low, as Brave's fixed one may be, keeps no model out of the cache", async (context) => {
  const stage = await startStage(context, { estimatedQuota: 1000 });
  for (const [name, files] of Object.entries({ tiny: TINY, gemma4: GEMMA4 })) {
    const source = stage.host.put(name, files);
    assert.deepEqual((await stage.assertLoads(source, await undisturbed(files))).events, []);
  }
  assert.deepEqual(
    (await stage.entries()).map(({ complete }) => complete),
    [true, true],
  );
});

test("a missing private file system is blamed on the browser, and on http only where that is the cause", async (context) => {
  const stage = await startStage(context);
  for (const [insecure, cause] of [
    [false, /this browser has no origin private file system\)$/],
    [true, /https or localhost/],
  ]) {
    stage.probe = { hide: ["storage"], insecure };
    const { events } = await stage.assertLoads(stage.host.put("m", TINY), await undisturbed(TINY));
    assert.match(events[0].message, cause);
  }
});

test("without storage or locks, the list is empty, and the console is told if nobody listens", async (context) => {
  const stage = await startStage(context, { hide: ["storage", "locks"] });
  const results = await stage.page.evaluate(async () => {
    for (const name of ["storage", "locks"]) delete Navigator.prototype[name];
    const warnings = [];
    console.warn = (message) => warnings.push(message);
    const { answer } = await attempt("/models/tiny/", { onEvent: undefined });
    return [answer, warnings.length, await cache.list(), await cache.delete("a/b"), await failure(cache.clear())];
  });
  assert.deepEqual(results, [await undisturbed(TINY), 1, [], false, "no error"]);
});

test("a stored cache of format 1 opens with no request", async (context) => {
  const stage = await startStage(context);
  const [dump, origin] = [join(ROOT, "tests/fixtures/cache/version-1"), "http://models.localhost"];
  for (const entry of await readdir(dump, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile()) await writeStored(stage.page, relative(dump, path), await readFile(path));
  }
  const requests = [];
  await stage.profile.route(`${origin}/**`, (route) => requests.push(route.request().url()) && route.abort());

  assert.deepEqual((await stage.entries()).map(({ model, revision, complete }) => [model, revision, complete]).sort(), [
    ["owner/tiny", "0123456789abcdef0123456789abcdef01234567", true],
    ["tiny-q4_0.gguf", null, true],
  ]);
  await stage.assertLoads("owner/tiny", await undisturbed(TINY), { hub: `${origin}/hub` });
  await stage.assertLoads(`${origin}/tiny-q4_0.gguf`, await undisturbed(Q4));
  assert.deepEqual(requests, []);
  // A request would have been seen.
  await stage.attempt(`${origin}/other.gguf`);
  assert.ok(requests.length > 0);
});

test("Firefox resumes a download and then loads it with no request", async (context) => {
  const [host, site, firefox] = await Promise.all([Host.start(context), serve([TESTS, ...TEST_SITE]), launchFirefox()]);
  context.after(() => firefox.close().finally(site.close));
  host.publish("owner/model", MODEL);
  host.publish("owner/gemma4", GEMMA4);
  host.cutAt(5 * MIB);
  const page = await firefox.newPage();
  const visit = async (source) => {
    await page.goto(site.url);
    const inPage = (source, hub) =>
      import("/tests/in-page.mjs").then(() => attempt(source, { hub })).then(JSON.stringify);
    return JSON.parse(await page.evaluate(inPage, source, host.hub));
  };
  for (const [source, files] of Object.entries({ "owner/model": MODEL, "owner/gemma4": GEMMA4 })) {
    const cold = await visit(source);
    assert.deepEqual([cold.error, cold.answer], [undefined, await undisturbed(files)]);
    assert.ok(host.take().length > 0);
    const warm = await visit(source);
    assert.deepEqual([warm.answer, warm.events, host.take()], [cold.answer, [], []]);
  }
});
