// The demo's Same bits, Benchmark and This device views, with a GPU and when it fails.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { run as runProgram, SAMEBIT } from "../../scripts/programs.mjs";
import { ROOT } from "../../scripts/site.mjs";
import {
  assertAccessible,
  assertErrorBeside,
  assertInView,
  button,
  CLIPBOARD,
  copied,
  digests,
  ended,
  field,
  fill,
  goTo,
  hideGpu,
  nameModel,
  notices,
  open,
  PHONE,
  route,
  run,
  sabotageWorkers,
  saveReport,
  send,
  staticHost,
  stopAt,
  useDemo,
  useFewKernels,
} from "./demo-page.mjs";
import { FULL, inFull, scratchFolder, TINY, until } from "./support.mjs";

const demo = useDemo();

async function openView(t, hash, { webgpu = true } = {}) {
  const page = await demo.open(t, hash, "/models/tiny/", { ...CLIPBOARD, prepare: webgpu ? undefined : hideGpu });
  await useFewKernels(page);
  if (webgpu && hash !== "#chat") await field(page, "Include the GPU").check();
  return page;
}

async function openSameBits(t, options) {
  const page = await openView(t, "#same-bits", options);
  await page.getByRole("textbox", { name: "Prompts" }).fill("the cat\n\n<b>a hat</b>\n");
  await fill(page, { "Tokens each": 16, Temperature: 0.8, Seed: 3 });
  return page;
}

/** In a worker: the first device is the last. */
function offerOneDevice() {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (wanted) {
    GPU.prototype.requestAdapter = async () => null;
    globalThis.device = await requestDevice.call(this, wanted);
    return device;
  };
}

/** In a worker: once it has a GPU device, its logprobs are a little off. */
function spoilGpuLogprobs() {
  const { requestDevice } = GPUAdapter.prototype;
  const spoil = (key, value) => (key === "logprob" ? Math.fround(value * 1.001) : value);
  GPUAdapter.prototype.requestDevice = function (wanted) {
    const post = postMessage;
    globalThis.postMessage = (message) => post(JSON.parse(JSON.stringify(message, spoil)));
    return requestDevice.call(this, wanted);
  };
}

/** The verdict, the digest and the report all say that the CPU wrote a part of the GPU's side. */
async function assertCpuIsCredited(page, losses) {
  assert.equal(await ended(page), "");
  const verdict = await page.getByRole("status").innerText();
  const [, onGpu] =
    /^The GPU wrote only (\d+) of its \d+ tokens.*the CPU wrote the rest/.exec(verdict) ?? assert.fail(verdict);
  assert.deepEqual(await page.locator(".digest .badge").allInnerTexts(), ["GPU then CPU", "CPU"]);
  assert.equal(await page.locator("mark", { hasText: "GPU lost" }).count(), losses);
  const [moved] = JSON.parse(await readFile(await saveReport(page))).routes;
  assert.equal(moved.label, "gpu-then-cpu");
  assert.match(moved.device, new RegExp(`for ${onGpu} tokens?, then .*1 thread for \\d+$`));
  assert.match(await copied(page, "Copy digest"), /^Digest \(gpu-then-cpu\).*\nLink: .*gpu-then-cpu/s);
}

test("Same bits: a killed GPU goes on and agrees, with this CPU, with a device without a GPU, and natively", async (t) => {
  const page = await openSameBits(t);
  await page.getByText("The only GPU here is a software adapter").filter({ visible: true }).waitFor();
  await button(page, "Run").click();
  // The second Enter must not reach Stop.
  await button(page, "Kill the GPU").press("Enter");
  await page.keyboard.press("Enter");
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

  const saved = await saveReport(page);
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

  const other = await openSameBits(t, { webgpu: false });
  assert.equal(await run(other), "");
  assert.match(await other.locator("#compare").innerText(), /This browser has no WebGPU/);
  assert.doesNotMatch(await other.locator("main").innerText(), /kill|Include the GPU/i);
  assert.match(await other.getByRole("status").innerText(), /^Only the CPU ran/);
  assert.deepEqual(await digests(other), [cpu]);
  // As on an insecure origin.
  await other.evaluate(() => delete Clipboard.prototype.writeText);
  assert.match(
    await copied(other, "Copy digest"),
    new RegExp(`${cpu}.*/models/tiny/.*seed 3.*samebit-\\d+.*the cat`, "s"),
  );
  await goTo(other, "Chat");
  assert.deepEqual(await route(other).locator("option").allInnerTexts(), ["Automatic", "CPU"]);
});

test("Same bits: when no new device comes, the CPU is credited with what it wrote", async (t) => {
  sabotageWorkers(t, demo.host, offerOneDevice);
  const page = await openSameBits(t);
  await button(page, "Run").click();
  await button(page, "Kill the GPU").click();
  await assertCpuIsCredited(page, 1);
  assert.match(await page.locator("#streams .card").last().innerText(), /CPU, for the lost GPU/);
});

test("Same bits: a GPU with other bits differs from this CPU, and from another device's report", async (t) => {
  sabotageWorkers(t, demo.host, spoilGpuLogprobs);
  const page = await openSameBits(t);
  await fill(page, { "Tokens each": 2 });
  await field(page, "Include the GPU").uncheck();
  assert.equal(await run(page), "");
  await page.locator("#report-file").setInputFiles(await saveReport(page));
  await page.locator("#reference").waitFor();
  await field(page, "Include the GPU").check();
  assert.equal(await run(page), "");
  assert.match(
    await page.getByRole("status").innerText(),
    /^This device differs from the report\. The GPU here .* prompt 1, token 1: .* The routes differ/,
  );
  assert.equal(await page.locator("#streams .card:first-child [data-route=gpu] .unequal").count(), 2);
});

for (const kills of inFull(3)) {
  test("Same bits: after three kills, the CPU is credited with what it wrote", async (t) => {
    const page = await openSameBits(t);
    await fill(page, { "Tokens each": 64 });
    // From outside the page, a click might come after the tiny model's end.
    await button(page, "Kill the GPU").evaluate((kill) => {
      new MutationObserver(() => kill.click()).observe(kill, { attributeFilter: ["disabled"] });
    });
    await button(page, "Run").click();
    await assertCpuIsCredited(page, kills);
  });
}

test("Stop ends either view's run and frees its engines; so does a run in another view, and both say so", async (t) => {
  const page = await openSameBits(t, { webgpu: false });
  await fill(page, { "Tokens each": 64 });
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
  await goTo(page, "Chat");
  await nameModel(page, "/models/tiny/");
  await fill(page, { "Token limit": 4 });
  assert.equal(await send(page, "the cat"), "");
  assert.match(await notices(page), /^Same bits was still running, and has been stopped/);
  await goTo(page, "Same bits");
  assert.match(await notices(page), /^This was stopped because you started Chat/);

  await goTo(page, "Benchmark");
  await stopAt(page, "#measuring");
  assert.equal(await run(page), "");
  assert.equal(await page.getByRole("status").innerText(), "Stopped before the CPU was measured.");
  assert.match(await field(page, "The results as Markdown").inputValue(), /Unfinished:.*Stopped before the CPU/);
  await until(() => page.workers().length === 0);
});

test("Benchmark: both routes in a chart, and in Markdown with the adapter's details", async (t) => {
  const page = await openView(t, "#benchmark");
  await fill(page, { "Prompt tokens": 16, "Answer tokens": 16, Runs: 1 });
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
  const text = await copied(page, "Copy as Markdown");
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

test("Benchmark: a workload that the context cannot hold is refused, and one that fills it is counted", async (t) => {
  const page = await openView(t, "#benchmark", { webgpu: false });
  for (const [prompt, answer, blamed] of [
    [510, 4000, "Answer tokens"],
    [511, 64, "Prompt tokens"],
  ]) {
    await fill(page, { "Prompt tokens": prompt, "Answer tokens": answer, Runs: 1 });
    assert.match(await run(page), /do not fit this model's context of 512.*Lower Prompt tokens or Answer tokens/s);
    await assertErrorBeside(field(page, blamed));
    assert.equal(await page.getByRole("table").count(), 0);
  }
  await fill(page, { "Prompt tokens": 510, "Answer tokens": 2 });
  assert.equal(await run(page), "");
  assert.match(await field(page, "The results as Markdown").inputValue(), /510 tokens of prompt, 2 of answer/);
});

test("Benchmark: a GPU that is lost for good gets no row", async (t) => {
  sabotageWorkers(t, demo.host, offerOneDevice);
  const page = await openView(t, "#benchmark");
  await fill(page, { "Prompt tokens": 16, "Answer tokens": 400, Runs: 20 });
  await button(page, "Run").click();
  await page.getByText(/^GPU: /).waitFor();
  // The CPU's worker may still be ending.
  await Promise.allSettled(page.workers().map((worker) => worker.evaluate(() => globalThis.device?.destroy())));
  assert.equal(await ended(page), "");
  assert.deepEqual(await page.getByRole("rowheader").allInnerTexts(), ["CPU", "CPU"], "one in each chart");
  assert.match(await notices(page), /The GPU was lost 1 time. No new device came/);
  const text = await field(page, "The results as Markdown").inputValue();
  assert.deepEqual(text.match(/^\| [GC]PU|GPU lost/gm), ["| CPU", "GPU lost"]);
});

test("a GPU that the engine cannot use: the error goes when the CPU is chosen, and This device reports it", async (t) => {
  sabotageWorkers(t, demo.host, () => {
    GPU.prototype.requestAdapter = async () => null;
  });
  const page = await openView(t, "#chat");
  await route(page).selectOption("gpu");
  assert.match(await send(page, "a cat"), /^No GPU adapter.*Use the CPU route/s);
  await assertErrorBeside(route(page));
  await route(page).selectOption("cpu");
  assert.equal(await page.getByRole("alert").count(), 0);

  await goTo(page, "Same bits");
  await field(page, "Include the GPU").check();
  await fill(page, { "Tokens each": 1 });
  assert.equal(await run(page), "");
  assert.match(await notices(page), /^No GPU adapter.*The CPU runs alone/);
  await field(page, "Include the GPU").uncheck();
  assert.equal(await notices(page), "");

  await goTo(page, "This device");
  await field(page, "Include the GPU").check();
  assert.equal(await run(page), "");
  assert.match(await field(page, "The report as Markdown").inputValue(), /The GPU could not be tried. No GPU adapter/);
});

test("This device: the expected bits come with no download, and nothing is said of sending", async (t) => {
  demo.host.fetched.length = 0;
  const page = await openView(t, "#this-device");
  await field(page, "Include the GPU").setChecked(FULL);
  assert.equal(await run(page), "");
  const ofGpu = FULL ? "The GPU gives the expected bits." : "No GPU was tried.";
  assert.equal(await page.getByRole("status").innerText(), `The CPU gives the expected bits. ${ofGpu}`);
  const isForeign = (path) => !path.startsWith("/some/where/");
  assert.deepEqual(demo.host.fetched.filter(isForeign), []);
  const text = await copied(page, "Copy as Markdown");
  assert.match(text, /^\| CPU \|.*\| yes \| samebit-.*Expected digest:\*\* (\S+).*CPU digest:\*\* \1.*Adapter:/ms);
  if (FULL) assert.match(text, /^\| GPU \|.*\| yes .*GPU digest:.*Kernels:.*dot=.*Device check:\*\* exact/ms);
  assert.doesNotMatch(await page.locator("body").innerText(), /send|bug/i);
  await assertAccessible(page);
  await goTo(page, "Benchmark");
  await page.getByText("184 kB to download").waitFor();
});

for (const size of ["Tiny", ...inFull("135M")]) {
  test(`This device, ${size}: a build's address is shown, and other bits are called so`, async (t) => {
    const [folder, address] = [scratchFolder(), "https://example.com/new?title=a&copy=b"];
    const build = (SAMEBIT_REPORT_URL) => {
      const PATH = `${join(ROOT, "node_modules/.bin")}:${process.env.PATH}`;
      return runProgram("scripts/build-demo.sh", [folder], "", { PATH, SAMEBIT_REPORT_URL });
    };
    assert.match((await build('javascript:"')).stderr, /SAMEBIT_REPORT_URL must be/);
    assert.equal((await build(address)).status, 0);
    const host = await staticHost(folder);
    t.after(host.close);
    const page = await open(t, demo.browser, `${host.url}#this-device`, { ...PHONE, prepare: hideGpu });
    await page.getByRole("combobox", { name: "Model size" }).selectOption({ label: size });
    assert.equal(await run(page), "");
    assert.equal(await page.getByRole("status").innerText(), "The CPU gives the expected bits. No GPU was tried.");
    await assertInView(page.getByRole("status"));
    assert.equal(await page.getByText("Please send this text").getByRole("link").getAttribute("href"), address);

    await page.evaluate(async () => {
      const { TRIALS } = await import("./device/trials.js");
      for (const trial of Object.values(TRIALS)) trial.expected = "0000-0000-0000-0000";
    });
    await run(page);
    assert.match(await page.getByRole("status").innerText(), /^The CPU gives other bits than expected/);
  });
}
