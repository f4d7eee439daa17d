// Downloads in Chromium, from a host that misbehaves.

import assert from "node:assert/strict";
import { test } from "node:test";
import { inTurn, QUIRKS, sha256 } from "./faulty-server.mjs";
import { publishSpellings } from "./hub-names.mjs";
import { fixture, flipped, folder, LFS_POINTER, MIB, PAGE, seeded, WEIGHTS, widened } from "./model-files.mjs";
import { readStored, storedSizes } from "./opfs.mjs";
import { ofType, startOnDisk, useStages } from "./stage.mjs";
import { FULL, until } from "./support.mjs";

const { startStage, undisturbed } = useStages();
const TINY = folder("tiny");
const GGUF = { "tiny.gguf": fixture("tiny-q8_0.gguf") };
/** Two versions of one size, each of which fills two blocks of the cache. */
const [OLD, NEW] = [widened(6, 1), widened(6, 2)];
const OVERLAP = 16 << 10;
const waits = ({ events }) => ofType(events, "retry").map(({ waitMs }) => waitMs);

/** The blocks of the one file that has several, without their checksums. */
async function storedWeights(page) {
  const stem = Object.keys(await storedSizes(page))
    .find((path) => path.endsWith(".1"))
    .slice(0, -1);
  const count = Object.keys(await storedSizes(page)).filter((path) => path.startsWith(stem)).length;
  const blocks = [];
  for (let index = 0; index < count; index++) blocks.push((await readStored(page, stem + index)).subarray(0, -8));
  return Buffer.concat(blocks);
}

const CUTS = FULL ? 20 : 5;

test(`a download that is cut at ${CUTS} places, two in five with its tab closed, ends with the right file`, async (context) => {
  const [model, draw] = [widened(FULL ? 64 : 24, 3), seeded(7)];
  const [expected, size] = [await undisturbed(model), model[WEIGHTS].length];
  const stage = await startOnDisk(context);
  const { host } = stage;
  host.publish("owner/large", model);
  const places = Array.from({ length: CUTS }, () => 1 + draw(size - 1)).sort((a, b) => a - b);
  const stops = places.map((place, index) => ((index % 5) % 2 ? host.stallAt(place) : host.cutAt(place)));

  for (const stall of stops.filter((_, index) => (index % 5) % 2)) {
    const tab = await stage.newTab();
    const closed = stage.attempt("owner/large", {}, tab).catch(() => "closed");
    await until(() => stall.reached);
    await tab.close();
    assert.equal(await closed, "closed");
    assert.deepEqual(
      (await stage.entries()).map(({ complete }) => complete),
      [false],
    );
  }
  await stage.assertLoads("owner/large", expected);
  assert.ok(stops.every(({ reached }) => reached));
  assert.equal(sha256(await storedWeights(stage.page)), sha256(model[WEIGHTS]));

  const requests = host.requestsFor(WEIGHTS);
  const again = (host.sent(WEIGHTS) - size) / MIB;
  const worst =
    Math.max(...requests.slice(1).map(({ start }, at) => requests[at].start + requests[at].sent - start)) / MIB;
  context.diagnostic(
    `${(size / MIB).toFixed(1)} MiB in ${requests.length} requests: ${(again / CUTS).toFixed(2)} MiB fetched again per cut, ${worst.toFixed(2)} at worst`,
  );
  assert.ok(again <= CUTS * 8 && worst <= 8);
  await stage.assertWarm("owner/large", expected);
});

for (const cache of [true, false]) {
  test(`with cache: ${cache}, a cut download resumes just before the cut, and progress counts each byte once`, async (context) => {
    const stage = await startStage(context);
    stage.host.cutAt(5 * MIB);
    const outcome = await stage.assertLoads(stage.host.put("m", OLD), await undisturbed(OLD), { cache });
    const { start } = stage.host.requestsFor(WEIGHTS).at(-1);
    // A browser drops what it had buffered of a body that breaks.
    assert.ok(start > MIB && start <= 5 * MIB - OVERLAP, `resumed at ${start}`);
    assert.deepEqual(waits(outcome), [0]);
    const { progress } = outcome;
    assert.deepEqual([...new Set(progress.map(({ phase }) => phase))], ["header", "prepare", "weights"]);
    const loaded = progress.filter(({ phase }) => phase === "weights").map(({ loaded }) => loaded);
    assert.deepEqual(
      loaded,
      loaded.toSorted((a, b) => a - b),
    );
    assert.ok(loaded.at(-1) === progress.at(-1).total && loaded.at(-1) > 6 * MIB);
  });
}

// Hidden headers and gzip meet the browser's own fetch. native-downloads.test.mjs has the other quirks at less cost.
const BROWSER_QUIRKS = Object.entries(QUIRKS).filter(([, quirk]) => FULL || quirk.hides || quirk.gzip);

for (const [name, quirk] of BROWSER_QUIRKS) {
  test(`a cut download ends well from a server that ${name}`, async (context) => {
    const stage = await startStage(context, { hurry: true });
    stage.host.fault = () => quirk;
    const cut = stage.host.cutAt(3 * MIB);
    const source = stage.host.put("m", OLD);
    await stage.assertLoads(source, await undisturbed(OLD));
    assert.ok(cut.reached);
    assert.equal(sha256(await storedWeights(stage.page)), sha256(OLD[WEIGHTS]));
    await stage.assertWarm(source, await undisturbed(OLD));
  });
}

test("a cut that looks like the end of the body is resumed, since the hub gave the size", async (context) => {
  const stage = await startStage(context);
  stage.host.publish("owner/model", OLD);
  stage.host.fault = () => ({ length: "none" });
  const cut = stage.host.cutAt(5 * MIB);
  await stage.assertLoads("owner/model", await undisturbed(OLD));
  assert.ok(cut.reached && stage.host.sent(WEIGHTS) < 8 * MIB);
});

for (const hides of [false, true]) {
  test(`a file that changes at a cut is loaded anew, its ETag ${hides ? "hidden" : "visible"}`, async (context) => {
    const stage = await startStage(context);
    // Where the ETag shows, the overlap is the same in both files and tells nothing.
    const changed = hides ? NEW : { ...OLD, [WEIGHTS]: flipped(OLD[WEIGHTS], 200_001) };
    stage.host.fault = () => ({ hides });
    stage.host.cutAt(5 * MIB, () => stage.host.put("m", changed));
    const source = stage.host.put("m", OLD);
    assert.notDeepEqual(await undisturbed(changed), await undisturbed(OLD));
    await stage.assertLoads(source, await undisturbed(changed));
    await stage.assertWarm(source, await undisturbed(changed));
  });
}

test("a load that fails on the network keeps its part, which is dropped if the file has changed", async (context) => {
  const stage = await startStage(context, { hurry: true });
  const { host } = stage;
  for (const [name, next] of Object.entries({ same: OLD, changed: NEW })) {
    const source = host.put(name, OLD);
    host.cutAt(6 * MIB, () => Object.assign(host, { fault: () => ({ reset: true }) }));
    const failed = await stage.assertFails(source, "read_failed", /model\.safetensors/);
    assert.deepEqual(waits(failed), [0, 500, 1000, 2000, 4000, 8000]);

    host.fault = () => {};
    host.put(name, next);
    host.take();
    await stage.assertLoads(source, await undisturbed(next));
    if (next === OLD) assert.ok(host.sent(WEIGHTS) < 3 * MIB, `${host.sent(WEIGHTS)} bytes`);
  }
});

test("each passing fault is retried, and the waits start afresh after progress", async (context) => {
  const stage = await startStage(context, { hurry: true });
  const { host } = stage;
  const statuses = (...list) => list.map((status) => ({ status }));
  host.fault = inTurn(WEIGHTS, ...statuses(408, 425, 429, 500));
  host.cutAt(5 * MIB, () =>
    Object.assign(host, { fault: inTurn(WEIGHTS, ...statuses(502, 503, 504), { reset: true }) }),
  );
  const outcome = await stage.assertLoads(host.put("m", OLD), await undisturbed(OLD));
  assert.deepEqual(waits(outcome), [0, 500, 1000, 2000, 0, 500, 1000, 2000, 4000]);
  assert.match(outcome.events[0].message, /408/);
});

test("a host that has never answered gets two retries, and a status that will not pass gets none", async (context) => {
  const stage = await startStage(context, { hurry: true });
  const source = `${stage.host.put("m", GGUF)}tiny.gguf?signature=secret`;
  for (const [fault, code, expected] of [
    [{ reset: true }, "read_failed", [0, 500]],
    [{ status: 400 }, "read_failed", []],
    [{ status: 404 }, "model_not_found", []],
  ]) {
    stage.host.fault = () => fault;
    const outcome = await stage.assertFails(source, code, /tiny\.gguf/);
    assert.deepEqual(waits(outcome), expected);
    assert.doesNotMatch(JSON.stringify(outcome), /secret/);
  }
  stage.host.fault = () => {};
  await stage.assertLoads(source, await undisturbed(GGUF));
  assert.doesNotMatch(JSON.stringify((await stage.entries()).map(({ model }) => model)), /secret/);
});

test("Retry-After is waited for, in seconds or as a date, up to five minutes", async (context) => {
  const [stage, expected] = [await startStage(context), await undisturbed(GGUF)];
  const source = `${stage.host.put("m", GGUF)}tiny.gguf`;
  const busy = (after) => inTurn("tiny.gguf", { status: 429, headers: { "retry-after": after } });

  stage.host.fault = busy("301");
  assert.deepEqual(waits(await stage.assertFails(source, "read_failed", /429/)), []);
  assert.equal(stage.host.take().length, 1);

  stage.host.fault = busy("1");
  assert.deepEqual(waits(await stage.assertLoads(source, expected, { cache: false })), [1000]);
  const [first, second] = stage.host.take();
  assert.ok(second.at - first.at >= 990);

  stage.probe = { hurry: true, silenceMs: 2000 };
  stage.host.fault = busy(new Date(Date.now() + 100_000).toUTCString());
  const [wait] = waits(await stage.assertLoads(source, expected));
  assert.ok(wait > 60_000 && wait <= 101_000, `${wait} ms`);
});

test("a download that falls silent is given up and resumed", async (context) => {
  const stage = await startStage(context, { silenceMs: 1500 });
  stage.host.stallAt(5 * MIB);
  const outcome = await stage.assertLoads(stage.host.put("m", OLD), await undisturbed(OLD));
  assert.equal(waits(outcome)[0], 0);
  assert.equal(stage.host.requestsFor(WEIGHTS).at(-1).start, 5 * MIB - OVERLAP);
});

test("an abort ends a load that is waiting to retry", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", TINY);
  stage.host.fault = inTurn(WEIGHTS, { status: 503, headers: { "retry-after": "290" } });
  const aborted = stage.assertFails(source, "aborted", /abort/);
  await stage.page.waitForFunction(() => globalThis.latest?.events.length > 0);
  await stage.page.evaluate(() => latest.controller.abort());
  await aborted;
  await stage.untilNoWorkers();
  await stage.assertLoads(source, await undisturbed(TINY));
});

for (const [way, listsAt] of [
  ["its listing of a revision", /revision/],
  ["its plain listing", /model$/],
  ["no listing", /^$/],
]) {
  test(`with ${way}, all files come from one commit while the hub's main moves`, async (context) => {
    const stage = await startStage(context);
    const host = Object.assign(stage.host, { listsAt });
    const commit = host.publish("owner/model", TINY);
    host.fault = ({ name }) => void (name === "config.json" && host.publish("owner/model", folder("qwen2")));
    await stage.assertLoads("owner/model", await undisturbed(TINY));
    assert.deepEqual(
      (await stage.entries()).map(({ model, revision, complete }) => [model, revision, complete]),
      [["owner/model", commit, true]],
    );
    await stage.assertWarm("owner/model", await undisturbed(TINY));
  });
}

test("a file that the listing lacks is not asked for, and a /resolve/ URL is pinned like a name", async (context) => {
  const stage = await startStage(context);
  const [{ host }, sharded] = [stage, folder("llama3")];
  const commit = host.publish("owner/sharded", sharded);
  await stage.assertLoads(`${host.hub}/owner/sharded/resolve/main/`, await undisturbed(sharded));
  const [listing, ...rest] = host.take();
  assert.equal(listing.path, "/hub/api/models/owner/sharded/revision/main");
  for (const { path } of rest) assert.ok(path.includes(commit) && path.split("/").pop() in sharded, path);

  host.publish("owner/gguf", { ...GGUF, "tiny-q4_0.gguf": fixture("tiny-q4_0.gguf") });
  await stage.assertLoads(`${host.hub}/owner/gguf/resolve/main/tiny.gguf`, await undisturbed(GGUF));
});

for (const [digest, settings] of [
  ["the listing's SHA-256", {}],
  ["X-Linked-ETag", { listsAt: /^$/, redirects: false }],
]) {
  test(`a file that does not match ${digest} is fetched three times at most, and never used`, async (context) => {
    const stage = await startStage(context, { hurry: true });
    const host = Object.assign(stage.host, settings);
    const damaged = { bytes: flipped(TINY[WEIGHTS], 100_001) };
    host.publish("owner/model", TINY);
    host.fault = ({ name }) => (name === WEIGHTS ? damaged : undefined);
    for (const cache of [false, true]) {
      host.take();
      await stage.assertFails("owner/model", "read_failed", /SHA-256/, { cache });
      assert.equal(host.requestsFor(WEIGHTS).filter(({ start }) => start === 0).length, 3);
    }
    host.fault = inTurn(WEIGHTS, damaged, damaged);
    await stage.assertLoads("owner/model", await undisturbed(TINY));
    await stage.assertWarm("owner/model", await undisturbed(TINY));
  });
}

for (const [what, files, name, bytes, code, message] of [
  ["a page for a GGUF file", GGUF, "tiny.gguf", PAGE, "not_a_model", /HTML/],
  ["a page for config.json", TINY, "config.json", PAGE, "not_a_model", /HTML/],
  ["an LFS pointer for a GGUF file", GGUF, "tiny.gguf", LFS_POINTER, "not_a_model", /LFS pointer/],
  ["an LFS pointer for the weights", TINY, WEIGHTS, LFS_POINTER, "not_a_model", /LFS pointer/],
  ["half of a file", GGUF, "tiny.gguf", GGUF["tiny.gguf"].subarray(0, 50_000), "truncated_file", /tiny\.gguf/],
  ["a missing tokenizer", TINY, "tokenizer.json", undefined, "model_not_found", /tokenizer\.json/],
]) {
  test(`${what} is named, and is forgotten once the server is fixed`, async (context) => {
    const stage = await startStage(context);
    // The browser's own cache must not keep the wrong file either.
    stage.host.fault = () => ({ headers: { "cache-control": "max-age=3600" } });
    const source = stage.host.put("m", { ...files, [name]: bytes }) + (files === GGUF ? name : "");
    await stage.assertFails(source, code, message);
    assert.deepEqual([await stage.entries(), await storedSizes(stage.page)], [[], {}]);
    stage.host.put("m", files);
    await stage.assertLoads(source, await undisturbed(files));
  });
}

test("a server that answers every unknown path with its page still serves a folder", async (context) => {
  const [stage, sharded] = [await startStage(context), folder("llama3")];
  stage.host.fault = ({ name }) => (name in sharded ? undefined : { status: 200, body: PAGE });
  const source = stage.host.put("m", sharded);
  await stage.assertLoads(source, await undisturbed(sharded));
  await stage.assertWarm(source, await undisturbed(sharded));
});

test("a /blob/ link on another host than the hub is refused with the address that works", async (context) => {
  const stage = await startStage(context);
  stage.host.publish("owner/gguf", GGUF);
  stage.host.fault = ({ path }) => (path.includes("/blob/") ? { status: 200, body: PAGE } : undefined);
  const { error } = await stage.assertFails(
    `${stage.host.otherUrl}/hub/owner/gguf/blob/main/tiny.gguf`,
    "not_a_model",
    /\/blob\//,
  );
  const address = `${stage.host.otherUrl}/hub/owner/gguf/resolve/main/tiny.gguf`;
  assert.ok(error.message.includes(address), error.message);
  await stage.assertLoads(address, await undisturbed(GGUF));
});

test("in a page, owner/repo/ is the hub's unless the page's server or the cache has such a folder", async (context) => {
  const stage = await startStage(context);
  const [[source, files]] = publishSpellings(stage.host);
  await stage.assertLoads(source, await undisturbed(files));

  stage.host.publish("models/tiny", folder("qwen2"));
  await stage.assertWarm("models/tiny/", await undisturbed(TINY));
  await stage.page.route("**/models/tiny/**", (route) => route.fulfill({ status: 404 }));
  await stage.assertWarm("models/tiny/", await undisturbed(TINY));
});

test("no Referer goes to the hub, and other hosts get theirs", async (context) => {
  const stage = await startStage(context);
  const { host } = stage;
  const referers = () => [...new Set(host.take().map(({ referer }) => referer))];
  host.publish("owner/model", GGUF);
  await stage.assertLoads("owner/model", await undisturbed(GGUF));
  assert.deepEqual(referers(), [undefined]);
  await stage.assertLoads(`${host.put("m", GGUF)}tiny.gguf`, await undisturbed(GGUF));
  assert.deepEqual(referers(), [`${stage.site.url}/`]);
});

test("a gated repository and a private one each get their message, and load with a token", async (context) => {
  const stage = await startStage(context);
  const gated = { "x-error-code": "GatedRepo" };
  // Anyone may list a gated repository.
  for (const [name, guarded, refusal, message] of [
    ["owner/a", "/resolve/", { status: 401, headers: gated }, /^(?=.*gated)(?=.*accept)/],
    ["owner/b", "/resolve/", { status: 403, headers: gated }, /^(?=.*gated)(?=.*accept)/],
    ["owner/c", "/hub/", { status: 401, headers: { "x-error-code": "RepoNotFound" } }, /private/],
  ]) {
    stage.host.publish(name, TINY);
    stage.host.fault = ({ path, authorization }) => (path.includes(guarded) && !authorization ? refusal : undefined);
    assert.deepEqual(waits(await stage.assertFails(name, "access_denied", message)), []);
    await stage.assertLoads(name, await undisturbed(TINY), { token: "secret" });
  }
});

test("the token goes to the hub alone, and is not stored", async (context) => {
  const stage = await startStage(context);
  const { host } = stage;
  host.publish("owner/model", TINY);
  host.cutAt(100_000);
  for (const source of ["owner/model", host.put("hub-not", TINY), `${host.otherUrl}/hub-not/`])
    await stage.assertLoads(source, await undisturbed(TINY), { token: "secret" });
  assert.ok(host.requestsFor(WEIGHTS).length >= 4);
  for (const { path, authorization } of host.take())
    assert.equal(authorization, path.startsWith("/hub/") ? "Bearer secret" : undefined, path);
  for (const path of Object.keys(await storedSizes(stage.page)))
    assert.ok(!(await readStored(stage.page, path)).includes("secret"), path);
});
