// What an app gets around the chat, with the real SmolLM2 in Chromium and Firefox.

import assert from "node:assert/strict";
import { test } from "node:test";
import { launchChromium, launchFirefox } from "../../scripts/browsers.mjs";
import { serve, TEST_SITE } from "../../scripts/site.mjs";
import { SMOLLM2, serveModel } from "../js/routes.mjs";
import { TESTS } from "../js/stage.mjs";
import { ask, CHAT, post } from "../js/support.mjs";
import { assertUndisturbed } from "../js/undisturbed.mjs";

const STORY = ask("Tell me a story about a lighthouse.", { temperature: 0.8, seed: 1, max_tokens: 120 });

/** The site holds the weights back until `release` is called. */
async function start(context, launch) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const holdBack = async (_request, _response, path) => void (path.endsWith(".safetensors") && (await released));
  const site = await serve([holdBack, TESTS, ...TEST_SITE]);
  const browser = await launch();
  context.after(() => browser.close().then(() => site.close()));
  const profile = (await browser.newContext?.()) ?? browser;
  const newTab = async (options) => {
    const page = await profile.newPage();
    await page.goto(site.url);
    await page.evaluate(
      async ([source, options]) => {
        await Promise.all([import("/tests/in-page.mjs"), import("/tests/moving.mjs")]);
        globalThis.started = performance.now();
        await openEngine(source, options);
      },
      [SMOLLM2.source, { hub: "/hub", ...options }],
    );
    return page;
  };
  return { release, newTab };
}

const resumed = (page) => page.evaluate(() => readings.story.resume() ?? readings.story.done);

for (const [name, launch] of Object.entries({ Chromium: launchChromium, Firefox: launchFirefox })) {
  test(`${name}: an answer begins on the server, and outlives the hand-over and the owner's tab`, async (context) => {
    const server = await serveModel(context, SMOLLM2, "--allow-origin", "*");
    const request = { ...STORY, cache_prompt: false };
    const before = performance.now();
    await (await post(server.url + CHAT, { ...request, max_tokens: 1 })).json();
    const alone = performance.now() - before;

    const { release, newTab } = await start(context, launch);
    const options = { remote: `${server.url}/v1`, shared: true };
    const owner = await newTab(options);
    const first = await owner.evaluate(async (request) => {
      await engine.chat.completions.create({ ...request, max_tokens: 1 });
      return performance.now() - started;
    }, request);
    context.diagnostic(
      `first token: ${Math.round(first)} ms from the call of load; the server's ${Math.round(alone)} ms`,
    );

    const guest = await newTab(options);
    await guest.evaluate((request) => startReading("story", request, 2), request);
    await guest.waitForFunction(() => readings.story.chunks.length === 2);
    release();
    await guest.waitForFunction(() => engine.info.answeredBy === "device");
    await assertUndisturbed(await resumed(guest), request, server);
    await guest.evaluate((request) => startReading("story", request, 9), request);
    await guest.waitForFunction(() => readings.story.chunks.length === 9);
    await owner.close();
    await assertUndisturbed(await resumed(guest), request, server);
    assert.deepEqual(await guest.evaluate(() => latest.events.map(({ type }) => type)), ["handover"]);
  });
}

test("a chat of 60 turns in a context of 512 stays mostly cached", async (context) => {
  const { release, newTab } = await start(context, launchChromium);
  release();
  const defaults = { context_overflow: "drop_oldest", temperature: 0, max_tokens: 32 };
  const page = await newTab({ contextLength: 512, defaults, quantize: "q4_0" });
  const { prompt, cached } = await page.evaluate(async () => {
    const messages = [{ role: "system", content: "You are a brief and friendly teacher." }];
    const totals = { prompt: 0, cached: 0 };
    for (let turn = 1; turn <= 60; turn++) {
      messages.push({ role: "user", content: `Tell me one fact about the number ${turn}.` });
      const { choices, usage, dropped_messages } = await engine.chat.completions.create({ messages });
      messages.push(choices[0].message);
      if (dropped_messages === 0) continue;
      totals.prompt += usage.prompt_tokens;
      totals.cached += usage.prompt_tokens_details.cached_tokens;
    }
    return totals;
  });
  context.diagnostic(`${cached} of ${prompt} prompt tokens were cached after the first overflow`);
  assert.ok(prompt > 5000 && cached >= 0.6 * prompt);
});
