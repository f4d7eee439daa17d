// An engine's end, by dispose, abort or crash, and that nothing piles up before or after it.
// tests/peers/gpu-endurance.test.mjs has rounds of load and dispose.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertReleased, assertRequestsLeaveNothing } from "./leaks.mjs";
import { folder } from "./model-files.mjs";
import { tally, useStages } from "./stage.mjs";
import { ENDLESS, LEAN_GPU, until } from "./support.mjs";

const { startStage, undisturbed } = useStages();
const TINY = folder("tiny");

for (const [route, count] of [
  ["gpu", 50],
  ["cpu", 1000],
]) {
  test(`${count} requests on the ${route} leave buffers and heaps flat`, async (context) => {
    await assertRequestsLeaveNothing(context, await startStage(context), route, count);
  });
}

test("dispose, twice and during a stream, destroys the device and rejects what waits", async (context) => {
  const stage = await startStage(context);
  await stage.open("/models/tiny/", LEAN_GPU);
  const outcomes = await stage.page.evaluate(async (endless) => {
    const stream = (await engine.chat.completions.create({ ...endless, stream: true }))[Symbol.asyncIterator]();
    await stream.next();
    const waiting = [Array.fromAsync(stream), answer(engine)].map(failure);
    await Promise.all([engine.dispose(), engine.dispose()]);
    return Promise.all([...waiting, failure(engine.loseGpu()), failure(engine.dispose())]);
  }, ENDLESS);
  assert.deepEqual(outcomes, ["disposed", "disposed", "disposed", "no error"]);
  await assertReleased(stage, 1);
});

test("aborting a load destroys its device and frees its entry", async (context) => {
  const stage = await startStage(context);
  const [source, stall] = [stage.host.put("m", TINY), stage.host.stallAt(150_000)];
  const aborted = stage.assertFails(source, "aborted", /abort/, { ...LEAN_GPU, cache: false });
  await until(async () => stall.reached && (await tally(stage.page.workers()[0])).buffers > 0);
  await stage.page.evaluate(() => latest.controller.abort());
  await aborted;
  await assertReleased(stage, 1);
  await stage.assertLoads(source, await undisturbed(TINY));
});

test("a device that arrives after its load was aborted is destroyed", async (context) => {
  const stage = await startStage(context, { lateDevice: true });
  const aborted = stage.assertFails("/models/tiny/", "aborted", /abort/, { route: "gpu" });
  await until(async () => (await stage.tallies())[0]?.devices === 1);
  await stage.page.evaluate(() => latest.controller.abort());
  await aborted;
  await assertReleased(stage, 1);
});

test("dispose ends a worker that does not answer", async (context) => {
  const stage = await startStage(context);
  const worker = await stage.open("/models/tiny/");
  await worker.evaluate(() => {
    setTimeout(() => {
      for (;;);
    });
  });
  await stage.page.evaluate(() => engine.dispose());
  await stage.untilNoWorkers();
});

for (const [what, crash] of [
  ["a trap", () => void Object.assign(probe, { trap: true })],
  ["an error in the worker", () => void setTimeout(() => reportError(new Error("on purpose")))],
]) {
  test(`${what} rejects every waiting promise, and a new load works`, async (context) => {
    const [stage, gemma4] = [await startStage(context), folder("gemma4")];
    // Its stored table is held under a lock, which has to go with the worker.
    const source = stage.host.put("m", gemma4);
    const worker = await stage.open(source);
    await stage.page.evaluate((endless) => {
      const calls = [streamed(engine, endless), engine.chat.completions.create(endless), streamed(engine, endless)];
      globalThis.waiting = Promise.all(calls.map(failure));
    }, ENDLESS);
    // The worker may end before it has answered.
    await worker.evaluate(crash).catch(() => {});
    assert.deepEqual(await stage.page.evaluate(() => waiting), Array(3).fill("internal_error"));
    assert.equal(await stage.page.evaluate(() => failure(engine.tokenize("late"))), "internal_error");
    await stage.page.evaluate(() => engine.dispose());
    await assertReleased(stage, 1);
    stage.uncaught = stage.uncaught.filter((message) => !/unreachable|on purpose/.test(message));
    await stage.assertWarm(source, await undisturbed(gemma4));
  });
}
