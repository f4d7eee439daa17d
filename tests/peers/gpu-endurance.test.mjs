// Tests of lost GPUs and leaks that need many devices or requests.
// A software adapter takes seconds over each new device's shaders.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertRequestsLeaveNothing, assertRoundsLeaveNothing } from "../js/leaks.mjs";
import { assertLossesChangeNothing, loseAndAnswer } from "../js/losses.mjs";
import { folder } from "../js/model-files.mjs";
import { setProbe, state, tally, useStages } from "../js/stage.mjs";

const { startStage, undisturbed } = useStages();

test("20 losses at seeded moments of load, prefill and decode change no bit of any stream", async (context) => {
  await assertLossesChangeNothing(context, await startStage(context), 7);
});

test("losses that are an hour old do not count", async (context) => {
  const stage = await startStage(context, { destroyFirst: 2 });
  const worker = await stage.open("/models/tiny/", { route: "gpu" });
  await setProbe(worker, { clockAheadMs: 3_700_000 });
  assert.deepEqual(await loseAndAnswer(stage.page), await undisturbed(folder("tiny")));
  assert.deepEqual([(await state(stage.page)).info.route, (await tally(worker)).devicesMade], ["gpu", 4]);
});

test("20 rounds of load and dispose leave no buffer, device, worker or lock, and a flat heap", async (context) => {
  await assertRoundsLeaveNothing(context, await startStage(context), 20, await undisturbed(folder("tiny")));
});

test("1,000 requests on the GPU leave buffers and heaps flat", async (context) => {
  await assertRequestsLeaveNothing(context, await startStage(context), "gpu", 1000);
});
