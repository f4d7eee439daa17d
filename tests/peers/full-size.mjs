// A generated file of Gemma 4 E2B's full size, in Chromium. `make test-full-size` runs this.

import { test } from "node:test";
import { fullSizeGguf } from "../../scripts/programs.mjs";
import { assertRunsInChromium } from "./in-chromium.mjs";

test("a model of Gemma 4 E2B's size runs on the browser's GPU route, with the native bits", async (context) => {
  const request = { prompt: [2], max_tokens: 3, temperature: 0, logprobs: 5, ignore_eos: true };
  await assertRunsInChromium(context, await fullSizeGguf("gemma4-e2b"), request);
});
