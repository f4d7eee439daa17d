// The long forms of tests in tests/js. A software adapter takes seconds over each new device's shaders.

import { test } from "node:test";
import { assertRequestsLeaveNothing, assertRoundsLeaveNothing } from "../js/leaks.mjs";
import { assertLossesChangeNothing } from "../js/losses.mjs";
import { folder } from "../js/model-files.mjs";
import { useStages } from "../js/stage.mjs";

const { startStage, undisturbed } = useStages();

test("20 losses at seeded moments of load, prefill and decode change no bit of any stream", async (context) => {
  await assertLossesChangeNothing(context, await startStage(context), 7);
});

test("20 rounds of load and dispose leave no buffer, device, worker or lock, and a flat heap", async (context) => {
  await assertRoundsLeaveNothing(context, await startStage(context), 20, await undisturbed(folder("tiny")));
});

test("1,000 requests on the GPU leave buffers and heaps flat", async (context) => {
  await assertRequestsLeaveNothing(context, await startStage(context), "gpu", 1000);
});
