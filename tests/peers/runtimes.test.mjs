// WebKitGTK, Bun and Deno give the native engine's bits, with the real model.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { findProgram } from "../../scripts/browsers.mjs";
import { freePort, REAL_MODEL, run } from "../../scripts/programs.mjs";
import { MODELS, ROOT, serve, TEST_SITE } from "../../scripts/site.mjs";
import { postSlowly, scratchFolder, until } from "../js/support.mjs";
import { nativeChoices, QUESTION } from "./installed.mjs";

const base = { ...QUESTION, max_tokens: 16, logprobs: true, top_logprobs: 3 };
const REQUESTS = [base, { ...base, temperature: 0.9, seed: 1 }, { ...base, json_schema: { enum: ["Paris", "Rome"] } }];
const expected = await nativeChoices(join(MODELS, REAL_MODEL), ...REQUESTS);
const site = await serve(TEST_SITE);
after(site.close);

/** The source of an async function, which resolves to each request's first choice. */
const askAll = (entry) => `async () => {
  const { load } = await import(${JSON.stringify(entry)});
  const engine = await load("${REAL_MODEL}", { hub: "${site.url}/hub", cache: false, shared: true });
  const replies = await Promise.all(${JSON.stringify(REQUESTS)}.map((body) => engine.chat.completions.create(body)));
  await engine.dispose();
  return JSON.stringify(replies.map(({ choices }) => choices[0]));
}`;

for (const [name, args] of Object.entries({ bun: ["--no-install"], deno: ["run", "--allow-all", "--no-config"] })) {
  test(name, async (context) => {
    const program = join(ROOT, ".tools/runtimes/node_modules/.bin", name);
    const script = join(scratchFolder(), "ask.mjs");
    await writeFile(script, `console.log(await (${askAll(join(ROOT, "pkg/dist/index.js"))})());`);
    const { status, stdout, stderr } = await run(program, [...args, script], "", { DENO_NO_UPDATE_CHECK: "1" });
    assert.equal(status, 0, stderr);
    assert.deepEqual(JSON.parse(stdout), expected);
    context.diagnostic((await run(program, ["--version"])).stdout.split("\n")[0]);
  });
}

test("WebKitGTK", async (context) => {
  const port = await freePort();
  const driver = findProgram("WEBKIT_DRIVER", ["WebKitWebDriver"]);
  // In a group of its own, so that the display and the browser end with it.
  const child = spawn("xvfb-run", ["--auto-servernum", driver, `--port=${port}`], { detached: true, stdio: "ignore" });
  await once(child, "spawn");
  context.after(() => process.kill(-child.pid));
  const url = `http://127.0.0.1:${port}`;
  await until(() => fetch(`${url}/status`).then(Boolean, () => false));
  const command = async (path, body) => {
    const { value } = await postSlowly(url + path, body);
    assert.equal(value?.error, undefined, value?.message);
    return value;
  };
  const { sessionId, capabilities } = await command("/session", {
    capabilities: { alwaysMatch: { timeouts: { script: 900_000 } } },
  });
  await command(`/session/${sessionId}/url`, { url: site.url });
  const script = `(${askAll(`${site.url}/samebit/index.js`)})().catch((error) => JSON.stringify(String(error))).then(arguments[0])`;
  assert.deepEqual(JSON.parse(await command(`/session/${sessionId}/execute/async`, { script, args: [] })), expected);
  context.diagnostic(`${capabilities.browserName} ${capabilities.browserVersion}`);
});
