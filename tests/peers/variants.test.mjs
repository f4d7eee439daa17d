// The real SmolLM2 under each variant of the GPU's kernels, on every GPU route. `make test-full` runs this.

import assert from "node:assert/strict";
import { test } from "node:test";
import { launchChromium, launchFirefox } from "../../scripts/browsers.mjs";
import { startSamebit } from "../../scripts/programs.mjs";
import { serve, TEST_SITE } from "../../scripts/site.mjs";
import { SMOLLM2, serveModel } from "../js/routes.mjs";
import { postSlowly, RAW } from "../js/support.mjs";

const BODY = { prompt: "The Eiffel Tower stands in the city of", temperature: 0, max_tokens: 2, logprobs: 5 };
/** Between them they have every value of every choice. A software adapter's steps are short, so `staged` is lowered. */
const VARIANTS = [
  "dot=packed,halves=native,row=8,tile=64,staged=2",
  "dot=float,halves=manual,row=32,tile=32,staged=2",
  "dot=float,halves=native,row=8,tile=32,staged=17",
];

async function inBrowser(context, launch, kernels) {
  const site = await serve(TEST_SITE);
  const browser = await launch();
  context.after(() => browser.close().then(() => site.close()));
  const page = await browser.newPage();
  await page.goto(site.url);
  const answer = async ([source, options, body]) => {
    const engine = await (await import("/samebit/index.js")).load(source, options);
    return { info: engine.info, reply: await engine.completions.create(body) };
  };
  return page.evaluate(answer, [SMOLLM2.source, { hub: "/hub", route: "gpu", cache: false, kernels }, BODY]);
}

const HOSTS = {
  async lavapipe(context, kernels) {
    const server = await startSamebit([SMOLLM2.path, "--route", "gpu", "--kernels", kernels]);
    context.after(() => server.stop());
    const { info } = await (await fetch(`${server.url}/health`)).json();
    return { info, reply: await postSlowly(server.url + RAW, BODY) };
  },
  Chromium: (context, kernels) => inBrowser(context, launchChromium, kernels),
  Firefox: (context, kernels) => inBrowser(context, launchFirefox, kernels),
};

for (const [host, answer] of Object.entries(HOSTS)) {
  for (const variant of VARIANTS) {
    // SwiftShader has no workgroups of 1,024 threads.
    const kernels = host === "Chromium" ? variant.replace("row=32", "row=8") : variant;
    test(`SmolLM2 has the native CPU's bits on ${host} with ${kernels}`, { timeout: 1_800_000 }, async (context) => {
      const { choices } = await postSlowly((await serveModel(context, SMOLLM2)).url + RAW, BODY);
      assert.match(choices[0].text, /Paris/);
      const { info, reply } = await answer(context, kernels);
      assert.deepEqual([info.kernels, info.exact, reply.choices], [kernels, true, choices]);
    });
  }
}
