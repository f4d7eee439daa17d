// The demo with the real model on the GPU route, which takes minutes on a software adapter.

import { test } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { assertKnowsParis, open, startDemo } from "../js/demo-page.mjs";

test("on the GPU route at temperature 0, the capital of France is Paris", async (t) => {
  const [demo, browser] = [await startDemo(), await launchChromium()];
  try {
    await assertKnowsParis(await open(t, browser, demo.url), "gpu");
  } finally {
    demo.close();
    await browser.close();
  }
});
