// The demo's Same bits and Benchmark views, from a sub-path of a static host.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, before, test } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { run as runProgram, SAMEBIT } from "../../scripts/programs.mjs";
import {
  assertAccessible,
  button,
  ended,
  field,
  fill,
  nameModel,
  open,
  run,
  staticHost,
  stopAt,
} from "./demo-page.mjs";
import { TINY, until } from "./support.mjs";

const CLIPBOARD = { permissions: ["clipboard-read", "clipboard-write"] };

let host;
let browser;

before(async () => {
  [host, browser] = [await staticHost(), await launchChromium()];
});
after(async () => {
  host.close();
  await browser.close();
});

async function openView(t, hash, { webgpu = true } = {}) {
  const page = await open(t, browser, "about:blank", CLIPBOARD);
  if (!webgpu) await page.addInitScript(() => delete Navigator.prototype.gpu);
  await page.goto(host.url + hash);
  await nameModel(page, "/models/tiny/");
  return page;
}

async function openSameBits(t, options) {
  const page = await openView(t, "#same-bits", options);
  await page.getByRole("textbox", { name: "Prompts" }).fill("the cat\n\n<b>a hat</b>\n");
  await fill(page, { "Tokens each": 16, Temperature: 0.8, Seed: 3 });
  return page;
}

const digests = (page) => page.locator(".digest code").allInnerTexts();
const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());

test("Same bits: a killed GPU goes on and agrees, with this CPU, with a device without a GPU, and natively", async (t) => {
  const page = await openSameBits(t);
  await page.getByText("The only GPU here is a software adapter").first().waitFor();
  await field(page, "Include the GPU").check();
  await button(page, "Run").click();
  await button(page, "Kill the GPU").click();
  assert.equal(await ended(page), "");
  assert.match(await page.getByRole("status").innerText(), /^Same bits.* 32 in all/);
  assert.equal(await page.locator("[data-route=gpu] span + mark:has(+ span)").innerText(), "GPU lost");
  const streamed = (route) => page.locator(`[data-route=${route}] .equal`).allTextContents();
  assert.deepEqual([(await streamed("gpu")).length, await streamed("gpu")], [32, await streamed("cpu")]);
  assert.deepEqual(await page.locator("#streams h3").allInnerTexts(), ["the cat", "<b>a hat</b>"]);
  assert.deepEqual(await page.getByRole("cell").allInnerTexts(), ["100%", "32", "100%", "0", "0", "0", "yes", "none"]);
  const [gpu, cpu] = await digests(page);
  assert.equal(gpu, cpu);
  await assertAccessible(page);
  await until(() => page.workers().length === 0);

  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Save report").click()]);
  const saved = `${await download.path()}.json`;
  await download.saveAs(saved);
  const native = await runProgram(SAMEBIT, [
    "agree",
    "--model",
    TINY,
    "--route",
    `page=${saved}`,
    "--route",
    "native=cpu",
  ]);
  assert.equal(native.status, 0, native.stdout + native.stderr);

  // One bit of one logprob is enough for another digest; a report that differs is not called the same.
  const report = JSON.parse(await readFile(saved));
  const [changed, verdict] = await page.evaluate(async (report) => {
    const [{ digest }, { verdict }, { agree }] = await Promise.all(
      ["same-bits/digest", "same-bits/results", "vendor/samebit/index"].map((name) => import(`./${name}.js`)),
    );
    const answers = report.routes[0].answers.flat();
    const float = Float32Array.of(answers[1][5].logprob);
    new Uint32Array(float.buffer)[0] ^= 1;
    answers[1][5].logprob = float[0];
    return [digest(answers), verdict((await agree({ report })).report)];
  }, report);
  assert.notEqual(changed, gpu);
  assert.match(verdict.join(), /^differed,The routes differ/);

  const other = await openSameBits(t, { webgpu: false });
  assert.equal(await run(other), "");
  assert.match(await other.locator("#compare").innerText(), /This browser has no WebGPU/);
  assert.match(await other.getByRole("status").innerText(), /^Only the CPU ran/);
  assert.deepEqual(await digests(other), [cpu]);
  // As on an insecure origin.
  await other.evaluate(() => delete Clipboard.prototype.writeText);
  await button(other, "Copy digest").click();
  assert.match(await clipboard(other), new RegExp(`${cpu}.*/models/tiny/.*seed 3.*samebit-\\d+.*the cat`, "s"));
});

test("Stop ends either view's run and frees its engines, and so does a run in another view", async (t) => {
  const page = await openSameBits(t, { webgpu: false });
  await stopAt(page, ".stream");
  assert.equal(await run(page), "");
  assert.deepEqual(
    [await page.getByRole("status").innerText(), await digests(page)],
    ["Stopped before there was a result.", []],
  );
  await until(() => page.workers().length === 0);

  await nameModel(page, "/stalls/");
  await button(page, "Run").click();
  await page.getByText(/^Loading: /).waitFor();
  await page.getByRole("link", { name: "Benchmark" }).click();
  await page.getByRole("heading", { name: "How fast" }).waitFor();
  await nameModel(page, "/models/tiny/");
  await stopAt(page, "#measuring");
  assert.equal(await run(page), "");
  assert.equal(await page.getByRole("status").innerText(), "Stopped.");
  assert.match(await page.locator("#verdict").textContent(), /^Stopped/);
  await until(() => page.workers().length === 0);
});

test("Benchmark: both routes in a chart, and in Markdown with the adapter's details", async (t) => {
  const page = await openView(t, "#benchmark");
  await fill(page, { "Prompt tokens": 600, "Answer tokens": 16, Runs: 2 });
  assert.match(await run(page), /600.*Shorten the prompt/s);

  await fill(page, { "Prompt tokens": 16 });
  await field(page, "Include the GPU").check();
  assert.equal(await run(page), "");
  const speeds = {};
  for (const name of ["Prefill", "Decode"]) {
    const chart = page.getByRole("table", { name });
    assert.deepEqual(await chart.getByRole("rowheader").allInnerTexts(), ["CPU", "GPU"]);
    speeds[name] = await chart.locator("b").allInnerTexts();
    const widths = await chart.locator(".bar").evaluateAll((bars) => bars.map((bar) => bar.offsetWidth));
    const scale = Math.max(...widths) / Math.max(...speeds[name]);
    assert.ok(speeds[name].every((speed, index) => speed > 0 && Math.abs(speed * scale - widths[index]) < 6));
  }
  await button(page, "Copy as Markdown").click();
  await page.getByText("Copied").waitFor();
  const text = await clipboard(page);
  for (const [index, route] of ["CPU", "GPU"].entries()) {
    assert.match(
      text,
      new RegExp(`^\\| ${route} \\|.*\\| ${speeds.Prefill[index]} \\| ${speeds.Decode[index]} \\| yes`, "m"),
    );
  }
  assert.match(text, /Adapter:.*\(software\).*maxBufferSize \d+.*features:.*not cross-origin isolated.*Chrome\//s);
  await assertAccessible(page);
  await until(() => page.workers().length === 0);
});
