// The page as `make demo` serves it.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { files, serve } from "../../scripts/site.mjs";
import { field, fill, nameModel, open, send, startDemo } from "./demo-page.mjs";
import { TINY } from "./support.mjs";

let hub;
let demo;
let browser;

before(async () => {
  hub = await serve([files("/owner/tiny/resolve/main/", TINY)]);
  demo = await startDemo({ HF_ENDPOINT: hub.url });
  browser = await launchChromium({ webgpu: false });
});
after(async () => {
  demo.close();
  hub.close();
  await browser.close();
});

test("a wrong model name loses nothing, other models are relayed with threads to be had, and a message stays text", async (t) => {
  const [page, message] = [await open(t, browser, demo.url), "<img src=x> & <b>bold</b>"];
  assert.equal(await page.evaluate(() => crossOriginIsolated), true);
  await nameModel(page, "owner/absent");
  assert.match(await send(page, message), /owner\/absent.*not found.*Check the spelling/s);
  assert.equal(await field(page, "Message").inputValue(), message);
  assert.equal(await page.locator(".turn").count(), 0);

  await nameModel(page, "owner/tiny");
  await fill(page, { "Token limit": 8, Temperature: 0 });
  assert.equal(await send(page, message), "");
  assert.match(await page.getByRole("status").innerText(), /^CPU .*WebGPU|^CPU .*adapter/);
  assert.match(await page.locator(".figures").innerText(), /^8 tokens · [\d.]+ tokens a second/);
  assert.deepEqual([await page.locator(".user").textContent(), await page.locator(".user *").count()], [message, 0]);
});
