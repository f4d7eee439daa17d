// `remote`: a server answers while the download is held back, and then the page takes over.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { request as forward } from "node:http";
import { after, before, test } from "node:test";
import { startSamebit } from "../../scripts/programs.mjs";
import { serve } from "../../scripts/site.mjs";
import { flipped, folder, seeded, WEIGHTS } from "./model-files.mjs";
import { ofType, state, useStages } from "./stage.mjs";
import { ask, FULL, TINY, until } from "./support.mjs";
import { assertUndisturbed, MOVING } from "./undisturbed.mjs";

const { startStage } = useStages();
const FILES = folder("tiny");
const startServer = (...flags) => startSamebit([TINY, "--route", "cpu", "--allow-origin", "*", ...flags]);

let server;
before(async () => {
  server = await startServer();
});
after(() => server.stop());

/** Stands before a server and lists its requests. A stream stops after `holdAt` bytes, until `release` or `cut`. */
async function startRelay(context, target = server) {
  const relay = { requests: [], holdAt: Infinity, isDown: false };
  const pass = async (request, response, path) => {
    if (relay.isDown) return Boolean(response.destroy());
    const { method, headers } = request;
    if (method !== "OPTIONS") relay.requests.push({ path, authorization: headers.authorization });
    const [reply] = await once(request.pipe(forward(target.url + path, { method, headers })), "response");
    response.writeHead(reply.statusCode, reply.headers);
    const bytes = Buffer.concat(await reply.toArray());
    if (reply.headers["content-type"] !== "text/event-stream" || bytes.length <= relay.holdAt) {
      return Boolean(response.end(bytes));
    }
    const sent = bytes.subarray(0, relay.holdAt);
    response.write(sent, () => relay.cutsAtOnce && response.end());
    // The page takes a chunk at the end of its line, before the blank line after it.
    const chunks = sent.toString().split("}\n").length - 1;
    const release = () => response.end(bytes.subarray(sent.length));
    relay.held = { chunks, release, cut: () => response.destroy() };
    return true;
  };
  const { url, close } = await serve([pass]);
  context.after(close);
  return Object.assign(relay, { url: `${url}/v1` });
}

/** Loads in the page, and leaves the download stalled. `finish` lets it end, and waits for the hand-over. */
async function openStalled(stage, relay, options = {}, files = FILES) {
  const stall = stage.host.stallAt(150_000);
  await stage.page.evaluate(() =>
    Promise.all([globalThis.engine?.dispose(), import("/tests/moving.mjs")]).then(() => {}),
  );
  const all = { remote: relay.url, cache: false, ...options };
  await stage.page.evaluate((args) => openEngine(...args).then(() => {}), [stage.host.put("m", files), all]);
  return async () => {
    await until(() => stall.reached);
    stall.resume();
    await stage.page.waitForFunction(() => engine.info.answeredBy === "device");
  };
}

/** Resolves once the page has read all that the relay lets through. */
async function readUntilHeld(stage, relay, request, holdAt) {
  Object.assign(relay, { holdAt, held: undefined });
  await stage.page.evaluate((request) => startReading("a", request), request);
  await until(() => relay.held);
  await stage.page.waitForFunction((count) => readings.a.chunks.length === count, relay.held.chunks);
}

const readOut = (stage) => stage.page.evaluate(() => readings.a.done);
const eventTypes = async (stage) => (await state(stage.page)).events.map(({ type }) => type);

test("the server answers every call while the download is held back, with a key of its own", async (context) => {
  const keyed = await startServer("--api-key", "for-the-server", "--defaults", '{"top_k": 1}');
  context.after(() => keyed.stop());
  const [stage, relay] = [await startStage(context), await startRelay(context, keyed)];
  const keys = { remoteKey: "for-the-server", token: "for-the-hub", hub: stage.host.url, defaults: { max_tokens: 6 } };
  const finish = await openStalled(stage, relay, keys);
  const callAll = async (request) => {
    const { choices } = await engine.chat.completions.create(request);
    const raw = await (await engine.fetch("/v1/completions", { method: "POST", body: JSON.stringify(request) })).json();
    const tokens = await engine.tokenize(await engine.chat.render(request));
    const refused = await engine.completions.create({ prompt: "a hat ".repeat(999) }).catch((error) => error);
    const { modelDigest, contextLength } = engine.info;
    const counts = [await engine.chat.count(request), refused.promptTokens, contextLength];
    return { choices, raw: raw.choices, text: await engine.detokenize(tokens), counts, modelDigest };
  };
  const request = ask("the cat", { temperature: 1, seed: 1, max_tokens: undefined });
  const fromServer = await stage.page.evaluate(callAll, request);
  assert.equal((await state(stage.page)).info.answeredBy, "server");
  assert.equal(fromServer.choices[0].logprobs.content.length, 6);

  await finish();
  const requests = relay.requests.splice(0);
  assert.deepEqual(await stage.page.evaluate(callAll, request), fromServer);
  assert.deepEqual([relay.requests, await eventTypes(stage)], [[], ["handover"]]);
  const keysOf = (requests) => [...new Set(requests.map(({ authorization }) => authorization))];
  assert.deepEqual(
    [keysOf(requests), keysOf(stage.host.requests)],
    [["Bearer for-the-server"], ["Bearer for-the-hub"]],
  );
});

test("a hand-over at any byte of a stream leaves its chunks as they would have been", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  const draw = seeded("hand-overs");
  for (const [name, request] of Object.entries(MOVING)) {
    for (let round = 0; round < (FULL ? 20 : 1); round++) {
      const finish = await openStalled(stage, relay);
      await readUntilHeld(stage, relay, request, 1 + draw(request.logprobs ? 40_000 : 10_000));
      await finish();
      relay.requests.length = 0;
      await assertUndisturbed(await readOut(stage), request, server);
      await stage.page.evaluate(() => answer(engine));
      assert.deepEqual([relay.requests, await eventTypes(stage)], [[], ["handover"]], name);
    }
  }
});

test("a server that breaks off is asked again, and one that dies is replaced by the device", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  const finish = await openStalled(stage, relay);
  await readUntilHeld(stage, relay, MOVING.seeded, 9000);
  relay.holdAt = Infinity;
  relay.held.cut();
  await assertUndisturbed(await readOut(stage), MOVING.seeded, server);

  await readUntilHeld(stage, relay, MOVING.greedy, 9000);
  relay.isDown = true;
  relay.held.cut();
  const waiting = stage.page.evaluate(() => answer(engine));
  await until(async () => ofType((await state(stage.page)).events, "remote_failed").length > 1);
  await finish();
  await assertUndisturbed(await readOut(stage), MOVING.greedy, server);
  assert.deepEqual(await waiting, await stage.page.evaluate(() => answer(engine)));
});

test("a server that lacks one of the page's adapters is not asked to answer", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  const pirate = stage.host.put("a", { "a.gguf": await readFile("tests/fixtures/adapters/llama3-all.gguf") });
  await openStalled(stage, relay, { adapters: { pirate: `${pirate}a.gguf` } });
  await until(async () => (await state(stage.page)).events.length > 0);
  const { info, events } = await state(stage.page);
  assert.deepEqual([info.answeredBy, events[0].type], ["nobody", "remote_failed"]);
  assert.match(events[0].message, /no adapter "pirate"/);
});

test("without a server, the load resolves and calls wait for the device, or are aborted", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  relay.isDown = true;
  const finish = await openStalled(stage, relay);
  assert.equal((await state(stage.page)).info.answeredBy, "nobody");
  const aborted = () => failure(engine.completions.create({ prompt: "a" }, { signal: AbortSignal.timeout(50) }));
  assert.equal(await stage.page.evaluate(aborted), "aborted");
  const waiting = stage.page.evaluate(() => answer(engine));
  await finish();
  assert.equal((await waiting).length, 1);
  assert.deepEqual(await eventTypes(stage), ["remote_failed", "handover"]);

  await openStalled(stage, relay);
  const disposed = () => Promise.all([failure(answer(engine)), engine.dispose()]);
  assert.equal((await stage.page.evaluate(disposed))[0], "disposed");
  await stage.untilNoWorkers();
});

test("a device that cannot run the model stays on the server", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  await openStalled(stage, relay, {}, { ...FILES, "config.json": Buffer.from('{"model_type": "unheard_of"}') });
  await stage.page.waitForFunction(() => latest.events[0]?.error.code === "unsupported_architecture");
  assert.equal((await stage.page.evaluate(() => answer(engine))).length, 1);
  assert.deepEqual([(await state(stage.page)).info.answeredBy, await eventTypes(stage)], ["server", ["device_failed"]]);
  // Each try repeats the old chunks, and breaks off before a new one.
  Object.assign(relay, { holdAt: 3000, cutsAtOnce: true });
  const { code, message } = await stage.page.evaluate((request) => streamed(engine, request).catch(describe), {
    ...MOVING.greedy,
    logprobs: false,
    top_logprobs: null,
  });
  assert.ok(code === "upstream_failed" && /unheard_of/.test(message), message);
});

test("another model on the server is noticed, and nothing is spliced", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  const changed = (name, from, to) => ({ ...FILES, [name]: Buffer.from(FILES[name].toString().replace(from, to)) });
  for (const [cause, options, files] of [
    [/digest/, {}, { ...FILES, [WEIGHTS]: flipped(FILES[WEIGHTS], FILES[WEIGHTS].length - 2) }],
    [/digest/, { quantize: "q4_0" }],
    [/digest/, { chatTemplate: "{{ messages[0].content }}" }],
    [/digest/, {}, changed("config.json", /"rms_norm_eps": [^,]*/, '"rms_norm_eps": 0.01')],
    [/contextLength is 512 there and 256 here/, { contextLength: 256 }],
  ]) {
    const finish = await openStalled(stage, relay, options, files);
    await readUntilHeld(stage, relay, MOVING.greedy, 9000);
    await finish();
    relay.requests.length = 0;
    const { events } = await state(stage.page);
    assert.match(ofType(events, "remote_mismatch")[0].message, cause);
    if (options.quantize) {
      relay.held.cut();
      assert.equal(await readOut(stage), "model_mismatch");
    } else {
      relay.held.release();
      await assertUndisturbed(await readOut(stage), MOVING.greedy, server);
    }
    await stage.page.evaluate(() => answer(engine));
    assert.deepEqual(relay.requests, []);
  }
});

test("files that were saved in another way are the same model, and a shared engine takes over too", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  const resaved = (bytes) =>
    Buffer.from(`\ufeff${JSON.stringify(JSON.parse(bytes), null, 3).replaceAll("\n", "\r\n")}`);
  const files = {
    ...FILES,
    "config.json": resaved(FILES["config.json"]),
    "tokenizer.json": resaved(FILES["tokenizer.json"]),
  };
  const options = { route: FULL ? "gpu" : "cpu", shared: true };
  const finish = await openStalled(stage, relay, options, files);
  const request = { ...MOVING.greedy, max_tokens: 12 };
  await readUntilHeld(stage, relay, request, 5000);
  await finish();
  await assertUndisturbed(await readOut(stage), request, server);
  assert.deepEqual(await eventTypes(stage), ["handover"]);

  relay.requests.length = 0;
  const again = (args) => openEngine(...args).then(answer);
  await stage.page.evaluate(again, [stage.host.put("m", files), { ...options, remote: relay.url, cache: false }]);
  assert.deepEqual(relay.requests, [], "a load that finds the engine running leaves the server alone");
});

test("the Prompt API's short sessions keep the download going, and after it leave the server alone", async (context) => {
  const [stage, relay] = [await startStage(context), await startRelay(context)];
  const stall = stage.host.stallAt(150_000);
  const install = async ([source, remote]) => {
    const options = { remote, threads: 1, defaults: { max_tokens: 8, temperature: 0 } };
    const model = (await import("/samebit/prompt-api.js")).createLanguageModel(source, options);
    globalThis.once = () => model.create().then((session) => session.prompt("a").finally(() => session.destroy()));
  };
  await stage.page.evaluate(install, [stage.host.put("m", FILES), relay.url]);
  const fromServer = await stage.page.evaluate(() => once());
  await until(() => stall.reached);
  stall.resume();
  await stage.untilNoWorkers();
  assert.deepEqual([relay.requests.splice(0).length > 0, (await stage.entries())[0].complete], [true, true]);
  assert.deepEqual([await stage.page.evaluate(() => once()), relay.requests], [fromServer, []]);
});

test("a server that is not samebit gets no prompt, and a bad remote is refused", async (context) => {
  const stage = await startStage(context);
  const finish = await openStalled(stage, { url: `${stage.host.otherUrl}/v1` });
  const waiting = stage.page.evaluate(() => answer(engine));
  await finish();
  await waiting;
  const paths = stage.host.requests.map(({ path }) => path).filter((path) => path.startsWith("/v1"));
  assert.deepEqual([...new Set(paths)], ["/v1/info"]);
  for (const remote of ["", 5, "ftp://127.0.0.1/"]) {
    await stage.assertFails("/models/tiny/", "invalid_option", /remote/, { remote });
  }
});
