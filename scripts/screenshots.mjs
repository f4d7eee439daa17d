// Makes docs/demo.png from the built demo, with a real answer by the real model on the CPU route. Given a folder, it
// also puts every view there, in light and dark and at a desktop's and a phone's width.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { launchChromium } from "./browsers.mjs";
import { ROOT } from "./site.mjs";

const DESKTOP = { width: 1100, height: 740 };
const PHONE = { width: 360, height: 740 };
const folder = process.argv[2];

const browser = await launchChromium();
const demo = spawn(process.execPath, [join(ROOT, "scripts/demo.mjs")], { env: { ...process.env, PORT: "0" } });
const [url = ""] = /http\S+/.exec(String(await once(demo.stdout, "data"))) ?? [];
const page = await browser.newPage({ viewport: DESKTOP });
page.setDefaultTimeout(600_000);

const field = (/** @type {string} */ name) => page.getByLabel(name, { exact: true }).filter({ visible: true });
const press = (/** @type {string} */ name) => page.getByRole("button", { name, exact: true }).click();
const ended = () => page.locator("[type=submit]:enabled:visible").waitFor();

/** @param {string} text */
async function send(text) {
  await field("Message").fill(text);
  await press("Send");
  await ended();
}

/** @param {string} name */
async function everyWay(name) {
  if (!folder) return;
  for (const [device, viewport] of Object.entries({ phone: PHONE, desktop: DESKTOP })) {
    await page.setViewportSize(viewport);
    await page.locator("#sampling").evaluate((fold, open) => fold.toggleAttribute("open", open), device === "desktop");
    // In a screenshot of the full page, what is sticky would cover the middle.
    await page.setViewportSize({ ...viewport, height: await page.locator("html").evaluate((all) => all.scrollHeight) });
    for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(folder, `${name}-${device}-${colorScheme}.png`) });
    }
  }
  await page.setViewportSize(DESKTOP);
}

/** @param {string} name */
async function openView(name) {
  await page.getByRole("link", { name }).click();
  await page.locator("[aria-current]", { hasText: name }).waitFor();
  await field("Include the GPU").check();
}

async function chat() {
  await everyWay("welcome");
  await page.getByRole("combobox", { name: "Route" }).selectOption("cpu");
  await field("Temperature").fill("0");
  await send("What is the capital of France?");
  await page.getByText("Cached, ").waitFor();
  await field("Colour by probability").check();
  await page.getByText("Route and sampling").click();
  await page.setViewportSize({ ...DESKTOP, height: 520 });
  await page.locator(".tokens .p1", { hasText: /\w{5}/ }).last().hover();
  await page.screenshot({ path: join(ROOT, "docs/demo.png") });
  await everyWay("tokens");
  if (!folder) return;
  await field("Colour by probability").uncheck();
  await send("Give me three short tips for a first visit.");
  await send("Write a Python function that reverses a string.");
  await everyWay("chat");
}

/** A software adapter would take many minutes over the real model, so these show a tiny one with random weights. */
async function otherViews() {
  await page.getByRole("combobox", { name: "Model" }).selectOption("other");
  await send("This one has no model.");
  await everyWay("error");
  await page.locator("#folder").setInputFiles(join(ROOT, "tests/fixtures/models/tiny"));
  await openView("Same bits");
  await field("Tokens each").fill("32");
  await press("Run");
  await press("Kill the GPU");
  await ended();
  await everyWay("same-bits");
  await openView("Benchmark");
  await field("Answer tokens").fill("8");
  await press("Run");
  await ended();
  await everyWay("benchmark");
  await openView("This device");
  await page.getByRole("combobox", { name: "Model size" }).selectOption("tiny");
  await press("Run");
  await ended();
  await everyWay("this-device");
}

try {
  await page.goto(url);
  await chat();
  if (folder) await otherViews();
} finally {
  await browser.close();
  demo.kill();
}
