// Drives the demo's page as its user would.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { files, ROOT, serve } from "../../scripts/site.mjs";
import { FEW_KERNELS, scratchFolder, TINY, until } from "./support.mjs";

const AXE = await readFile(join(ROOT, "node_modules/axe-core/axe.min.js"), "utf8");

export const CLIPBOARD = { permissions: ["clipboard-read", "clipboard-write"] };
export const PHONE = { viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true };
export const SHORT = { Temperature: 0, "Token limit": 12 };

/** The server of `make demo`. */
export async function startDemo(env = {}) {
  const options = { cwd: ROOT, env: { ...process.env, PORT: "0", ...env }, stdio: ["ignore", "pipe", "inherit"] };
  const child = spawn(process.execPath, ["scripts/demo.mjs"], options);
  const [url] = /http\S+/.exec(await once(child.stdout, "data", { signal: AbortSignal.timeout(60_000) }));
  return { url, close: () => child.kill() };
}

/** The tiny model's folder, with silence in place of the end of its weights. */
async function stalling(request, response, path) {
  if (path !== "/stalls/model.safetensors") return files("/stalls/", TINY)(request, response, path);
  const bytes = await readFile(join(TINY, "model.safetensors"));
  response.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, -1000));
  return true;
}

/** A hub that refuses everything. */
async function forbidding(_request, response, path) {
  return path.startsWith("/hub/") && Boolean(response.writeHead(403).end());
}

/**
 * A host with no headers, which has the site in `folder` at a sub-path. Models are at `/models/`, `/vision/` and
 * `/stalls/`. `fetched` has the path of each request, and `first` may answer one before the rest.
 */
export async function staticHost(folder = join(ROOT, "www/dist")) {
  const host = { fetched: [], first: undefined };
  const watch = async (request, response, path) => {
    host.fetched.push(path);
    return host.first?.(request, response, path);
  };
  // The page inspects its default model as it starts, and a test must not reach the real hub.
  const page = async (_request, response, path) => {
    if (path !== "/some/where/index.html") return false;
    const html = await readFile(join(folder, "index.html"), "utf8");
    response.writeHead(200, { "content-type": "text/html" }).end(html.replace(/(name="hub" content=")[^"]*/, "$1/hub"));
    return true;
  };
  const fixtures = ["models", "vision"].map((name) => files(`/${name}/`, join(ROOT, "tests/fixtures", name)));
  const { url, close } = await serve([watch, page, files("/some/where/", folder), ...fixtures, stalling, forbidding]);
  return Object.assign(host, { url: `${url}/some/where/index.html`, close });
}

/** Gives a test file one host and one browser. */
export function useDemo(launchOptions) {
  const demo = {
    /** `model` is the saved choice. A first visit has none, and null spares the page an inspection. */
    open: (test, hash, model, options) => open(test, demo.browser, demo.host.url + hash, { model, ...options }),
    async chatWith(test, model, options) {
      const page = await demo.open(test, "", model, options);
      await fill(page, SHORT);
      return page;
    },
  };
  before(async () => {
    demo.host = await staticHost();
    demo.browser = await launchChromium(launchOptions);
  });
  after(async () => {
    demo.host.close();
    await demo.browser.close();
  });
  return demo;
}

/** In a page: makes `model` the choice of an earlier visit, which takes less time than the picker. */
function saveModel(model) {
  if (location.host) localStorage["samebit-demo/v1/settings"] ??= JSON.stringify({ version: 1, model, system: "" });
}

/**
 * A page with storage of its own. The test fails if it throws, or breaks its Content-Security-Policy.
 * `prepare` runs in the page before its scripts.
 */
export async function open(test, browser, url, { prepare, model, ...options } = {}) {
  const [page, problems] = [await browser.newPage(options), []];
  page.setDefaultTimeout(300_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && problems.push(line.text()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  if (prepare) await page.addInitScript(prepare);
  if (model !== undefined) await page.addInitScript(saveModel, model);
  await page.goto(url);
  return page;
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const field = (page, name) => page.getByLabel(name, { exact: true }).filter({ visible: true });
export const route = (page) => page.getByRole("combobox", { name: "Route" });

export const unfold = (page, name) => page.locator("summary", { hasText: name }).click();
export const isFocused = (locator) => locator.evaluate((element) => element === document.activeElement);
export const lastTokens = (page) => page.locator(".turn").last().locator("[role=option]").allTextContents();
export const notices = async (page) => (await page.locator("main .notice:visible").allInnerTexts()).join("\n");
export const digests = (page) => page.locator(".digest code").allInnerTexts();

/** Presses a button that copies, and returns the text. The page's "Copied" is too brief to wait for. */
export async function copied(page, name) {
  const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
  await page.evaluate(() => navigator.clipboard.write([new ClipboardItem({ "text/plain": "old" })]));
  await button(page, name).click();
  await until(async () => (await clipboard()) !== "old");
  return clipboard();
}

export async function goTo(page, name) {
  await page.getByRole("link", { name }).click();
  await page.locator("[aria-current]", { hasText: name }).waitFor();
}

/** For `prepare`: a browser without WebGPU. */
export const hideGpu = () => delete Navigator.prototype.gpu;

/** Keeps the body of each request that the page posts to an engine's worker, in the page's `requests`. */
export function watchRequests(page) {
  return page.evaluate(() => {
    const post = Worker.prototype.postMessage;
    globalThis.requests = [];
    Worker.prototype.postMessage = function (message) {
      if (message.method === "create") requests.push(JSON.parse(new TextDecoder().decode(message.args[2])));
      post.call(this, message);
    };
  });
}

/** Adds FEW_KERNELS to the options of each load. */
export function useFewKernels(page) {
  return page.evaluate((few) => {
    const post = Worker.prototype.postMessage;
    Worker.prototype.postMessage = function (message) {
      if (message.method === "name") message.args[1] = JSON.stringify({ ...JSON.parse(message.args[1]), ...few });
      post.call(this, message);
    };
  }, FEW_KERNELS);
}

/** Runs `sabotage` first in each engine's worker that starts during this test. */
export function sabotageWorkers(test, host, sabotage) {
  host.first = async (_request, response, path) => {
    if (!path.endsWith("/workers/relaxed.js")) return false;
    const script = await readFile(join(ROOT, "pkg/dist/workers/relaxed.js"), "utf8");
    return Boolean(response.writeHead(200, { "content-type": "text/javascript" }).end(`${script};(${sabotage})();`));
  };
  test.after(() => {
    host.first = undefined;
  });
}

/** Drops or pastes files, each `{ name, type, bytes }`. */
export function handOver(page, how, handed) {
  const plain = handed.map((file) => ({ ...file, bytes: [...Buffer.from(file.bytes)] }));
  return page.locator("main").evaluate(
    (main, [how, plain]) => {
      const data = new DataTransfer();
      for (const { name, type, bytes } of plain) data.items.add(new File([Uint8Array.from(bytes)], name, { type }));
      const init = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
      if (how === "drop") main.dispatchEvent(new DragEvent("drop", init));
      else main.querySelector("#message").dispatchEvent(new ClipboardEvent("paste", init));
    },
    [how, plain],
  );
}

/** A double click whose second half comes after the page has answered the first. */
export async function slowDoubleClick(page, locator, hasAnswered) {
  await locator.hover();
  for (const clickCount of [1, 2]) {
    if (clickCount === 2) await hasAnswered();
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
  }
}

/** All of the element is on the screen, and nothing covers it. */
export async function assertInView(locator) {
  const isInView = await locator.evaluate(async (element) => {
    // A scroll that an observer of sizes causes comes a frame later.
    for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
    const { left, width, top, bottom } = element.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
  });
  assert.ok(isInView, `${locator} is not in view`);
}

/** The error stands right after the control, or after its label, and the control is marked and has the focus. */
export async function assertErrorBeside(control) {
  const found = await control.evaluate((element) => [
    (element.closest("label, .row, .composer") ?? element).nextElementSibling?.role,
    element.ariaInvalid,
    element === document.activeElement,
  ]);
  assert.deepEqual(found, ["alert", "true", true]);
}

export async function fill(page, values) {
  for (const [name, value] of Object.entries(values)) await field(page, name).fill(String(value));
}

export async function nameModel(page, name) {
  await page.getByRole("combobox", { name: "Model" }).selectOption("other");
  await fill(page, { "Hub name or URL": name });
}

/** Waits until the view's job has ended, and returns the error that it shows, if any. */
export async function ended(page) {
  await page.locator("[type=submit]:enabled:visible").waitFor();
  return (await page.getByRole("alert").allInnerTexts()).join();
}

export async function send(page, text) {
  await fill(page, { Message: text });
  await button(page, "Send").click();
  return ended(page);
}

export async function run(page) {
  await button(page, "Run").click();
  return ended(page);
}

/** Returns the saved file's path. */
export async function saveReport(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Save report").click()]);
  const path = join(scratchFolder(), download.suggestedFilename());
  await download.saveAs(path);
  return path;
}

/** Presses Stop once `selector` has text. From outside the page, a click would come after the tiny model's end. */
export function stopAt(page, selector) {
  return page.evaluate((selector) => {
    new MutationObserver((_, observer) => {
      if (!document.querySelector(selector)?.textContent) return;
      observer.disconnect();
      document.querySelector("section:not([hidden]) .stop").click();
    }).observe(document.body, { childList: true, subtree: true });
  }, selector);
}

/** What is on the page now passes axe in light and dark, and fits a phone's width. */
export async function assertAccessible(page) {
  await page.evaluate(AXE);
  const size = page.viewportSize();
  for (const [colorScheme, width] of [
    ["light", 1280],
    ["dark", 360],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 720 });
    const { violations } = await page.evaluate(() => axe.run({ resultTypes: ["violations"] }));
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${colorScheme}, ${id}: ${html}`)),
      [],
    );
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, "it scrolls sideways");
  }
  await page.setViewportSize(size);
}

/** Asks the default model, which is the real one, through the server of `make demo`. */
export async function assertKnowsParis(page, routeName) {
  page.setDefaultTimeout(900_000);
  await route(page).selectOption(routeName);
  await fill(page, { Temperature: 0, "Token limit": 7, Message: "What is the capital of France?" });
  await button(page, "Send").click();
  await page
    .getByText(/Loading: \d+ MB of 269 MB/)
    .or(page.getByRole("alert"))
    .waitFor();
  assert.equal(await ended(page), "");
  assert.match(await page.locator(".assistant").innerText(), /^The capital of France is Paris/);
  assert.match(await page.getByRole("status").innerText(), new RegExp(`^${routeName}`, "i"));
}
