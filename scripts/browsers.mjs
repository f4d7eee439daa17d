// Starts the system's Chromium and Firefox, headless and with WebGPU on a software adapter.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/**
 * @param {string} variable names the program, instead of a search of PATH
 * @param {string[]} names
 * @returns {string}
 */
export function findProgram(variable, names) {
  const candidates = names.flatMap((name) =>
    (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name)),
  );
  const found = process.env[variable] || candidates.find((path) => existsSync(path));
  if (!found) throw new Error(`${names[0]} was not found; install it, or set ${variable}`);
  return found;
}

/** @returns {string} */
export const chromiumPath = () => findProgram("CHROME", ["chromium", "chromium-browser", "google-chrome"]);

/** A software adapter takes seconds over one step, which the watchdog would take for a hang. */
export const WEBGPU_FLAGS = ["--enable-unsafe-webgpu", "--disable-gpu-watchdog"];

const DISABLED_FEATURES = [
  // Each window would start a renderer for its address bar, which doubles the time of a short test.
  "WebUIOmniboxPopup",
  "WebUIOmniboxAimPopup",
  // This list replaces Playwright's, whose navigation and input rely on these.
  "AvoidUnnecessaryBeforeUnloadCheckSync",
  "DestroyProfileOnBrowserClose",
  "PaintHolding",
];

/** @typedef {{ webgpu?: boolean, args?: string[] }} ChromiumOptions without WebGPU, the adapter is null */

/** @param {ChromiumOptions} options */
const launchOptions = ({ webgpu = true, args = [] }) => ({
  executablePath: chromiumPath(),
  args: [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    `--disable-features=${DISABLED_FEATURES}`,
    ...(webgpu ? WEBGPU_FLAGS : []),
    ...args,
  ],
});

/**
 * Its windows are private ones, whose storage and blobs are in memory.
 * @param {ChromiumOptions} options
 * @returns {Promise<import("playwright-core").Browser>}
 */
export async function launchChromium(options = {}) {
  return (await import("playwright-core")).chromium.launch(launchOptions(options));
}

/**
 * With a profile on disk, as users have.
 * @param {string} folder
 * @param {ChromiumOptions} options
 * @returns {Promise<import("playwright-core").BrowserContext>}
 */
export async function launchChromiumProfile(folder, options = {}) {
  return (await import("playwright-core")).chromium.launchPersistentContext(folder, launchOptions(options));
}

/** @returns {Promise<import("puppeteer-core").Browser>} */
export async function launchFirefox() {
  const { launch } = await import("puppeteer-core");
  return launch({
    browser: "firefox",
    executablePath: findProgram("FIREFOX", ["firefox-esr", "firefox"]),
    extraPrefsFirefox: { "dom.webgpu.enabled": true, "gfx.webgpu.ignore-blocklist": true },
    protocolTimeout: 3_600_000,
  });
}
