// A GPU that is lost, absent, broken or slow to compile, in Chromium.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertLossesChangeNothing, loseAndAnswer, SEEDED, streamBoth } from "./losses.mjs";
import { flipped, folder, MIB, WEIGHTS, widened } from "./model-files.mjs";
import { setProbe, state, tally, useStages } from "./stage.mjs";
import { FEW_KERNELS, LEAN_GPU as GPU, inFull, until } from "./support.mjs";

const { startStage, undisturbed } = useStages();
const TINY = folder("tiny");
const types = (events) => events.map(({ type }) => type);

test("a loss in each of load, prefill and decode changes no bit of any stream", async (context) => {
  await assertLossesChangeNothing(context, await startStage(context, { destroyAtCall: 100 }), 1);
});

test("the download goes on while a GPU compiles, and is not made twice", async (context) => {
  const files = widened(6, 1);
  const stage = await startStage(context, { compilesUntilBytes: 5 * MIB });
  const worker = await stage.open(stage.host.put("m", files), { ...GPU, cache: false });
  assert.ok((await tally(worker)).bytesWhileCompiling >= 5 * MIB);
  assert.equal(stage.host.sent(WEIGHTS), files[WEIGHTS].length);
  assert.deepEqual(await stage.page.evaluate(() => answer(engine)), await undisturbed(files));
});

test("a stream goes on through loseGpu, and the third loss within an hour ends on the CPU", async (context) => {
  const [stage, gemma4] = [await startStage(context), folder("gemma4")];
  const { page } = stage;
  // Gemma 4 has sliding windows to bring back, and a table that stays in storage after a loss.
  const [source, request] = [stage.host.put("m", gemma4), { ...SEEDED, max_tokens: 150 }];
  await stage.open(source);
  const [expected] = await streamBoth(page, [request]);
  await page.evaluate(() => engine.dispose());

  stage.probe = { destroyFirst: 1 };
  const worker = await stage.open(source, GPU);
  const { tokens, routes } = await page.evaluate(async (request) => {
    const tokens = [];
    const recoveries = () => latest.events.filter(({ type }) => type === "recovered");
    let losses = 0;
    latest.events.length = 0;
    for await (const { choices } of await engine.chat.completions.create({ ...request, stream: true })) {
      tokens.push(...(choices[0].logprobs?.content ?? []));
      if (losses < 2 && losses === recoveries().length && tokens.length > 4 * losses) {
        losses++;
        await engine.loseGpu();
      }
    }
    return { tokens, routes: recoveries().map(({ info }) => info.route) };
  }, request);
  assert.deepEqual(tokens, expected.tokens);
  const { info, events } = await state(page);
  assert.deepEqual([routes, info.route, (await tally(worker)).devices], [["gpu", "cpu"], "cpu", 0]);
  assert.deepEqual(types(events), ["gpu_lost", "recovered", "gpu_lost", "recovered"]);
  assert.match(info.reason, /lost/);
  assert.doesNotMatch(events[0].message, /\[object|JsValue/);
  assert.deepEqual(await loseAndAnswer(page), await undisturbed(gemma4));
});

test("a GPU that is lost at every load ends on the CPU, not in a loop", async (context) => {
  const stage = await startStage(context, { destroyFirst: 100 });
  const { info } = await stage.assertLoads("/models/tiny/", await undisturbed(TINY), GPU);
  assert.equal(info.route, "cpu");
  assert.equal((await stage.tallies())[0].devicesMade, 3);
});

for (const [what, settings, reason] of [
  ["no adapter", { adapter: "none" }, /adapter/],
  ...inFull(["a device that fails its check", { gpuFault: "idle" }, /check/]),
]) {
  test(`with ${what} after a loss, the CPU finishes the answer, from the Files that the page gave`, async (context) => {
    const stage = await startStage(context);
    await stage.page.evaluate(
      async ([names, options]) => {
        const file = async (name) => new File([await (await fetch(`/models/tiny/${name}`)).blob()], name);
        await openEngine(await Promise.all(names.map(file)), options);
      },
      [Object.keys(TINY), GPU],
    );
    const [worker] = stage.page.workers();
    await setProbe(worker, settings);
    assert.deepEqual(await loseAndAnswer(stage.page), await undisturbed(TINY));
    const { info, events } = await state(stage.page);
    assert.deepEqual([info.route, types(events), (await tally(worker)).devices], ["cpu", ["gpu_lost", "recovered"], 0]);
    assert.match(info.reason, reason);
  });
}

test("weights that have changed or cannot be fetched fail the request, and the next tries again", async (context) => {
  const stage = await startStage(context, { hurry: true });
  const { host, page } = stage;
  await setProbe(await stage.open(host.put("m", TINY), { ...GPU, cache: false }), { adapter: "none" });
  const next = () => page.evaluate(() => answer(engine).catch(describe));

  host.fault = ({ name }) => (name === WEIGHTS ? { bytes: flipped(TINY[WEIGHTS], 100_001) } : undefined);
  assert.equal((await loseAndAnswer(page)).code, "gpu_failed");
  host.fault = () => ({ reset: true });
  assert.equal((await next()).code, "gpu_failed");
  host.fault = () => {};
  assert.deepEqual(await next(), await undisturbed(TINY));
});

test("an entry that was deleted meanwhile comes back from the commit that was loaded", async (context) => {
  const stage = await startStage(context);
  stage.host.publish("owner/model", TINY);
  await setProbe(await stage.open("owner/model", GPU), { adapter: "none" });
  await stage.page.evaluate(() => cache.clear());
  stage.host.publish("owner/model", folder("qwen2"));
  assert.deepEqual(await loseAndAnswer(stage.page), await undisturbed(TINY));
});

test("during a recovery, an abort ends its own request, and dispose ends all", async (context) => {
  const stage = await startStage(context);
  const { host, page } = stage;
  const worker = await stage.open(host.put("m", TINY), { ...GPU, cache: false });
  const loseAndStall = async () => {
    const stall = host.stallAt(100_000);
    await page.evaluate(async () => {
      await engine.loseGpu();
      globalThis.controller = new AbortController();
      globalThis.first = failure(engine.completions.create({ prompt: "a hat" }, { signal: controller.signal }));
      globalThis.second = answer(engine).catch((error) => error.code);
    });
    await until(() => stall.reached);
    return stall;
  };

  const stall = await loseAndStall();
  assert.equal(await page.evaluate(() => controller.abort() ?? first), "aborted");
  stall.resume();
  assert.deepEqual(await page.evaluate(() => second), await undisturbed(TINY));

  await setProbe(worker, { lateDevice: true });
  await loseAndStall();
  await until(async () => (await tally(worker)).devicesMade === 3);
  assert.deepEqual(await page.evaluate(() => engine.dispose().then(() => Promise.all([first, second]))), [
    "disposed",
    "disposed",
  ]);
  await stage.untilNoWorkers();
  await until(async () => (await stage.tallies())[0].devices === 0);
});

for (const [what, probe, code, reason] of [
  ["no WebGPU", { hide: ["gpu"] }, "gpu_unavailable", /GPU/],
  ["a null adapter", { adapter: "none" }, "gpu_unavailable", /adapter/],
  ["shaders that do not compile", { adapter: "hardware", gpuFault: "shaders" }, "gpu_failed", /GPU reported an error/],
  ...inFull(
    ["a device that computes wrongly", { adapter: "hardware", gpuFault: "idle" }, "gpu_unavailable", /device check/],
    ["buffers that cannot be allocated", { adapter: "hardware", gpuFault: "memory" }, "out_of_memory", /memory/],
  ),
]) {
  test(`with ${what}, auto runs on the CPU and says why, and the GPU route is refused`, async (context) => {
    const stage = await startStage(context, probe);
    await stage.assertFails("/models/tiny/", code, reason, GPU);
    const { info } = await stage.assertLoads("/models/tiny/", await undisturbed(TINY), {
      route: "auto",
      ...FEW_KERNELS,
    });
    assert.equal(info.route, "cpu");
    assert.match(info.reason, reason);
    await until(async () => (await stage.tallies()).every(({ devices }) => devices === 0));
  });
}
