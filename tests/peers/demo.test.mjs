// The demo with real models. The GPU route takes minutes on a software adapter.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { assertKnowsParis, fill, open, send, startDemo } from "../js/demo-page.mjs";

let demo;
let browser;

before(async () => {
  demo = await startDemo();
  browser = await launchChromium();
});
after(async () => {
  demo.close();
  await browser.close();
});

for (const route of ["cpu", "gpu"]) {
  test(`on the ${route.toUpperCase()} route at temperature 0, the capital of France is Paris`, async (t) => {
    await assertKnowsParis(await open(t, browser, demo.url), route);
  });
}

test("the listed vision model reads the word in an attached picture", async (t) => {
  const page = await open(t, browser, demo.url);
  await page.getByRole("combobox", { name: "Model" }).selectOption({ label: "SmolVLM 256M · sees images" });
  await page.getByText("517 MB to download. It will run here").waitFor();
  await page.locator("#image-files").setInputFiles("tests/fixtures/pictures/stop.jpg");
  await page.getByRole("img", { name: "Image 1" }).waitFor();
  await fill(page, { Temperature: 0, "Token limit": 12 });
  assert.equal(await send(page, "What word is in this picture?"), "");
  assert.match(await page.locator(".assistant .prose").last().innerText(), /stop/i);
});
