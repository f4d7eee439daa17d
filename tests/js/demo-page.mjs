// Drives the demo's page as its user would.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { files, ROOT, serve } from "../../scripts/site.mjs";
import { TINY } from "./support.mjs";

const AXE = await readFile(join(ROOT, "node_modules/axe-core/axe.min.js"), "utf8");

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

/** A host that knows nothing of the demo: a sub-path, and no headers. Models are at `/models/` and `/stalls/`. */
export async function staticHost() {
  const models = files("/models/", join(ROOT, "tests/fixtures/models"));
  const { url, close } = await serve([files("/some/where/", join(ROOT, "www/dist")), models, stalling]);
  return { url: `${url}/some/where/index.html`, close };
}

/** A page with storage of its own. The test fails if it throws, or breaks its Content-Security-Policy. */
export async function open(test, browser, url, options = {}) {
  const [page, problems] = [await browser.newPage(options), []];
  page.setDefaultTimeout(300_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && problems.push(line.text()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url);
  return page;
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const field = (page, name) => page.getByLabel(name, { exact: true }).filter({ visible: true });
export const route = (page) => page.getByRole("combobox", { name: "Route" });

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
  return (await page.locator("main [role=alert]:visible").allInnerTexts()).join();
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
