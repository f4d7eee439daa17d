// Installs from the checkout's last commit. Each test compiles everything anew, which takes 10 to 25 minutes on two
// cores; Node's own --test-timeout, which counts for the whole file, has to allow for both.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { ROOT } from "../../scripts/site.mjs";
import { TINY } from "../js/support.mjs";
import { copyExample, nativeChoices, QUESTION, runIn, temporaryFolder } from "./installed.mjs";

const HOUR = { timeout: 3_600_000 };
const repository = pathToFileURL(ROOT).href.replace(/\/$/, "");
const model = join(ROOT, TINY);
const [expected] = await nativeChoices(model, { ...QUESTION, logprobs: true, top_logprobs: 1 });

test("npm builds the package from a git URL, and it runs a model", HOUR, async (t) => {
  const folder = await temporaryFolder(t.after.bind(t));
  await copyExample("node", folder, model);
  await runIn(folder, "npm", ["pkg", "delete", "dependencies"]);
  await runIn(folder, "npm", ["install", "--no-audit", `git+${repository}`], { signal: t.signal });
  const { stdout } = await runIn(folder, "node", ["main.js"], { env: { XDG_CACHE_HOME: join(folder, "cache") } });
  assert.equal(stdout, `${expected.message.content}\n`);
});

test("cargo builds the command from a git URL, and it runs a model", HOUR, async (t) => {
  const folder = await temporaryFolder(t.after.bind(t));
  const install = ["install", "--git", repository, "--locked", "--root", folder, "samebit"];
  await runIn(folder, "cargo", install, { signal: t.signal });
  const flags = ["--route", "cpu", "--temperature", "0", "--json", "--top-logprobs", "1"];
  const args = ["run", model, "-p", QUESTION.messages[0].content, ...flags];
  const { stdout } = await runIn(folder, join(folder, "bin/samebit"), args);
  assert.deepEqual(JSON.parse(stdout).choices, [expected]);
});
