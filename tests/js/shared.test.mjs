// `shared: true`: one engine for several loads and tabs.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { load } from "samebit";
import { startSamebit } from "../../scripts/programs.mjs";
import { folder, seeded, WEIGHTS } from "./model-files.mjs";
import { useStages } from "./stage.mjs";
import { ask, ENDLESS, FULL, TINY, until } from "./support.mjs";
import { assertUndisturbed, MOVING } from "./undisturbed.mjs";

const { startStage, undisturbed } = useStages();
const FILES = folder("tiny");

let server;
before(async () => {
  server = await startSamebit([TINY, "--route", "cpu"]);
});
after(() => server.stop());

async function join(page, source, options = {}) {
  await page.evaluate(() => import("/tests/moving.mjs").then(() => {}));
  await page.evaluate((args) => openEngine(...args).then(() => {}), [source, { shared: true, ...options }]);
  return page;
}

const workersOf = (tabs) => tabs.map((tab) => tab.workers().length);
const untilWorkers = (tabs, count) => until(() => workersOf(tabs).reduce((sum, own) => sum + own) === count);

/** Resolves once the stream has paused, with most of its answer still to come. */
async function readUntilPaused(tab, request, pauseAt) {
  await tab.evaluate(([request, pauseAt]) => startReading("paused", request, pauseAt), [request, pauseAt]);
  await tab.waitForFunction((count) => readings.paused.chunks.length === count, pauseAt, { polling: 5 });
}

const readOut = (tab) => tab.evaluate(() => readings.paused.resume() ?? readings.paused.done);

test("three tabs have one worker, and streams keep their bits when its tab closes", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", FILES);
  const tabs = [stage.page, await stage.newTab(), await stage.newTab()];
  await Promise.all(tabs.map((tab) => join(tab, source)));
  const draw = seeded("owners");
  const requests = Object.values(MOVING);
  for (let round = 0; round < (FULL ? 20 : 2); round++) {
    await untilWorkers(tabs, 1);
    const [owner] = tabs.splice(workersOf(tabs).indexOf(1), 1);
    const asked = tabs.map((_, index) => requests[(2 * round + index) % requests.length]);
    await Promise.all(tabs.map((tab, index) => readUntilPaused(tab, asked[index], 1 + draw(30))));
    // These two are being answered, and not paused, as the owner goes.
    const long = { ...MOVING.seeded, n: 8, max_tokens: 300, logprobs: false, top_logprobs: null };
    await tabs[0].evaluate((long) => startReading("running", long), long);
    const whole = tabs[1].evaluate(async (long) => (await engine.chat.completions.create(long)).choices, long);
    await tabs[0].waitForFunction((count) => readings.running.chunks.length > count, draw(100), { polling: 1 });
    await owner.close();

    for (const [index, tab] of tabs.entries()) await assertUndisturbed(await readOut(tab), asked[index], server);
    await assertUndisturbed(await tabs[0].evaluate(() => readings.running.done), long, server);
    const again = async (long) => (await engine.chat.completions.create(long)).choices;
    assert.deepEqual(await whole, await tabs[0].evaluate(again, long));
    tabs.push(await join(await stage.newTab(), source));
  }
  assert.equal(stage.host.requestsFor(WEIGHTS).length, 1, "each new owner has loaded from the cache");
});

test("an engine lives until its last load is disposed of, in any tab", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", FILES);
  const tabs = [await join(stage.page, source), await join(await stage.newTab(), source)];
  const [worker] = stage.page.workers();
  await readUntilPaused(tabs[1], MOVING.greedy, 3);
  const leave = (endless) => Promise.all([failure(engine.completions.create(endless)), engine.dispose()]);
  assert.equal((await tabs[0].evaluate(leave, ENDLESS))[0], "disposed");
  assert.equal(await tabs[0].evaluate(() => failure(engine.tokenize("a"))), "disposed");
  await assertUndisturbed(await readOut(tabs[1]), MOVING.greedy, server);
  assert.deepEqual(stage.page.workers(), [worker]);

  // The owner has to end a closed tab's request, or this one would never get the one sequence.
  await join(tabs[0], source, { maxSequences: 1 });
  const third = await join(await stage.newTab(), source, { maxSequences: 1 });
  await third.evaluate((endless) => void failure(engine.completions.create(endless)), ENDLESS);
  await tabs[0].waitForFunction(async () => (await engine.stats()).steps > 0);
  await third.close();
  assert.deepEqual(await tabs[0].evaluate(() => answer(engine)), await undisturbed(FILES));
  assert.deepEqual(workersOf(tabs), [2, 0], "other options are another engine");
  await Promise.all(tabs.map((tab) => tab.evaluate(() => engine.dispose())));
  await untilWorkers(tabs, 0);
});

test("loads in one page share, through reloads that dispose and ones that do not", async (context) => {
  const stage = await startStage(context);
  let started = 0;
  stage.page.on("worker", () => started++);
  const chats = await stage.page.evaluate(async () => {
    const open = () => load("/models/tiny/", { shared: true, threads: 1, onProgress() {} });
    let mounted = open();
    for (let reload = 0; reload < 10; reload++) {
      await (await mounted).chat.count({ messages: [{ role: "user", content: "a" }] });
      if (reload < 5) mounted.then((engine) => engine.dispose());
      mounted = open();
    }
    const aborted = await failure(load("/models/tiny/", { threads: 1, shared: true, signal: AbortSignal.abort() }));
    let scoped;
    await new Function("open", "use", "return (async () => { await using engine = await open(); use(engine); })()")(
      open,
      (engine) => {
        scoped = engine;
      },
    );
    return [aborted, await failure(answer(scoped)), await failure(answer(await mounted))];
  });
  assert.deepEqual([started, chats], [1, ["aborted", "disposed", "no error"]]);
});

test("a tab can neither hear nor cancel another's request", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", FILES);
  await join(stage.page, source);
  const [victim, other] = [await stage.newTab(), await stage.newTab()];
  // This tab keeps all that it hears, and closes every handle that the owner could know.
  await other.evaluate(() => {
    globalThis.heard = [];
    globalThis.channels = [];
    globalThis.BroadcastChannel = class extends BroadcastChannel {
      constructor(name) {
        super(name);
        channels.push(this);
        this.addEventListener("message", ({ data }) => heard.push(data));
      }
    };
  });
  await join(other, source);
  await join(victim, source);
  await readUntilPaused(victim, MOVING.greedy, 2);
  await other.evaluate(async () => {
    for (let handle = 0; handle < 50; handle++) {
      for (const method of ["read", "close", "stop"]) channels.at(-1).postMessage({ id: -1, method, args: [handle] });
    }
    await engine.stats();
  });
  await assertUndisturbed(await readOut(victim), MOVING.greedy, server);
  const heard = await other.evaluate(() => heard);
  assert.ok(heard.length > 150);
  assert.doesNotMatch(JSON.stringify(heard), /chatcmpl|messages/);
});

test("a waiting tab gets the progress, and takes over a load whose tab closes", async (context) => {
  const stage = await startStage(context);
  const [source, stall] = [stage.host.put("m", FILES), stage.host.stallAt(150_000)];
  join(stage.page, source).catch(() => {});
  await until(() => stall.reached);
  const guest = await stage.newTab();
  const joined = join(guest, source);
  await guest.waitForFunction(() => globalThis.latest?.progress.length > 0);
  assert.deepEqual(guest.workers(), []);
  await stage.page.close();
  await joined;
  assert.deepEqual(await guest.evaluate(() => answer(engine)), await undisturbed(FILES));
  for (const attempt of [1, 2]) {
    const { error } = await stage.attempt("/models/absent/", { shared: true }, guest);
    assert.equal(error.code, "model_not_found", `attempt ${attempt}`);
  }
});

test("an owner whose worker fails loses only its own tab's calls", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", FILES);
  const tabs = [await join(stage.page, source), await join(await stage.newTab(), source)];
  await readUntilPaused(tabs[1], MOVING.greedy, 3);
  await stage.page.workers()[0].evaluate(() => void setTimeout(() => reportError(new Error("on purpose"))));
  await until(() => tabs[1].workers().length === 1);
  await assertUndisturbed(await readOut(tabs[1]), MOVING.greedy, server);
  assert.equal(await tabs[0].evaluate(() => failure(answer(engine))), "internal_error");
  await join(tabs[0], source);
  assert.deepEqual(await tabs[0].evaluate(() => answer(engine)), await undisturbed(FILES));
  stage.uncaught = stage.uncaught.filter((message) => !/on purpose/.test(message));
});

test("an owner that has been suspended is replaced, and is a guest when it wakes", async (context) => {
  const stage = await startStage(context);
  const source = stage.host.put("m", FILES);
  const guest = await stage.newTab();
  const tabs = [await join(stage.page, source), await join(guest, source)];
  await readUntilPaused(guest, MOVING.greedy, 3);
  const devtools = await stage.profile.newCDPSession(stage.page);
  await devtools.send("Debugger.enable");
  const paused = new Promise((resolve) => devtools.once("Debugger.paused", resolve));
  await devtools.send("Runtime.evaluate", { expression: "setTimeout(() => { debugger; })" });
  await paused;
  await assertUndisturbed(await readOut(guest), MOVING.greedy, server);
  await devtools.send("Debugger.resume");
  await until(() => workersOf(tabs).join() === "0,1");
  assert.deepEqual(await stage.page.evaluate(() => answer(engine)), await undisturbed(FILES));
});

test("in Node, loads of one process share", async () => {
  const [one, other] = await Promise.all([load(TINY, { shared: true }), load(TINY, { shared: true })]);
  await one.chat.completions.create(ask("a hat"));
  await one.dispose();
  assert.ok((await other.stats()).steps > 0);
  await other.dispose();
  const next = await load(TINY, { shared: true });
  assert.equal((await next.stats()).steps, 0);
  await next.dispose();
  await assert.rejects(load(TINY, { shared: "yes" }), { code: "invalid_option", param: "shared" });
});
