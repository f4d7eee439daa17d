// The page that `make demo` serves.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, before, test } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { files, serve } from "../../scripts/site.mjs";
import { TINY } from "./support.mjs";

let hub;
let demo;
let browser;
let url;

before(async () => {
  hub = await serve([files("/owner/tiny/resolve/main/", TINY)]);
  const env = { ...process.env, PORT: "0", HF_ENDPOINT: hub.url };
  demo = spawn(process.execPath, ["scripts/demo.mjs"], { env, stdio: ["ignore", "pipe", "inherit"] });
  [url] = /http\S+/.exec(await once(demo.stdout, "data"));
  browser = await launchChromium();
});
after(async () => {
  demo.kill();
  hub.close();
  await browser.close();
});

async function open() {
  const page = await browser.newPage();
  page.setDefaultTimeout(900_000);
  await page.goto(url);
  return page;
}

async function send(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.getByRole("button", { name: "Send" }).click();
}

test("on the GPU route at temperature 0, the capital of France is Paris", async () => {
  const page = await open();
  await page.getByLabel("Route").selectOption("gpu");
  await page.getByLabel("Temperature").fill("0");
  await send(page, "What is the capital of France?");
  await page
    .getByText(/Downloading: \d+ of 269 MB/)
    .or(page.getByRole("alert"))
    .waitFor();
  await page
    .locator(".assistant", { hasText: /Paris|.{60}/ })
    .or(page.getByRole("alert"))
    .waitFor();
  assert.equal(await page.locator("#error").textContent(), "");
  assert.match(await page.locator(".assistant").textContent(), /^The capital of France is Paris/);
  assert.match(await page.getByRole("status").textContent(), /^Running on the GPU/);
  await page.close();
});

test("a wrong model name loses nothing, other models are relayed, and a message stays text", async () => {
  const [page, message] = [await open(), "<img src=x> & <b>bold</b>"];
  await page.getByLabel("Model").fill("owner/absent");
  await send(page, message);
  assert.match(await page.getByRole("alert").textContent(), /owner\/absent.*not found/);
  assert.equal(await page.getByLabel("Message").inputValue(), message);

  await page.getByLabel("Model").fill("owner/tiny");
  await send(page, message);
  await page.getByText(/Running on the CPU.*tokens a second/).waitFor();
  assert.deepEqual([await page.locator(".user").textContent(), await page.locator("#chat p *").count()], [message, 0]);
});
