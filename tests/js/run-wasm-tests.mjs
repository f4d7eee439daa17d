// Runs tests/browser.rs with wasm-pack, beside a site that has the models and asks the native engine.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { chromiumPath, findProgram, WEBGPU_FLAGS } from "../../scripts/browsers.mjs";
import { startSamebit } from "../../scripts/programs.mjs";
import { ROOT, serve, TEST_SITE } from "../../scripts/site.mjs";
import { FULL, postSlowly } from "./support.mjs";

async function allowAnyOrigin(_request, response) {
  response.setHeader("access-control-allow-origin", "*");
  return false;
}

const kebabCase = (name) => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

async function native(request, response, path) {
  if (path !== "/native") return false;
  const { model, options, requests } = await json(request);
  const flags = Object.entries(options).map(([name, value]) => `--${kebabCase(name)}=${value}`);
  const server = await startSamebit([`${site.url}/${model}`, ...flags]);
  const replies = [];
  for (const body of requests) {
    const reply = await postSlowly(`${server.url}/v1${body.prompt ? "" : "/chat"}/completions`, body);
    replies.push(reply.choices ?? reply);
  }
  await server.stop();
  response.end(JSON.stringify(replies));
  return true;
}

const site = await serve([allowAnyOrigin, native, ...TEST_SITE]);
const args = [
  ...WEBGPU_FLAGS,
  `--host-resolver-rules=MAP tests.localhost ${new URL(site.url).host}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
  "--disable-background-networking",
  "--disable-component-update",
];
const capabilities = join(ROOT, "target/webdriver.json");
await writeFile(capabilities, JSON.stringify({ "goog:chromeOptions": { binary: chromiumPath(), args } }));

const driver = findProgram("CHROMEDRIVER", ["chromedriver"]);
const command = [
  "test",
  "--headless",
  "--chrome",
  "--mode",
  "no-install",
  "--chromedriver",
  driver,
  ".",
  "--test",
  "browser",
];
// Cargo's arguments may follow this script's name, and the tests' own after `--`.
command.push(...process.argv.slice(2));
if (!command.includes("--")) command.push("--");
// A real model takes a software adapter minutes.
if (!FULL) command.push("--skip", "real_");

const seconds = FULL ? "10800" : "2400";
const env = { ...process.env, WASM_BINDGEN_TEST_WEBDRIVER_JSON: capabilities, WASM_BINDGEN_TEST_TIMEOUT: seconds };
const [status] = await once(spawn("wasm-pack", command, { cwd: ROOT, env, stdio: "inherit" }), "exit");
site.close();
process.exit(status ?? 1);
