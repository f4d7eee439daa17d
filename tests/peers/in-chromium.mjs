import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { launchChromiumProfile } from "../../scripts/browsers.mjs";
import { startSamebit } from "../../scripts/programs.mjs";
import { files, serve, TEST_SITE } from "../../scripts/site.mjs";
import { TESTS, tally, withProbe } from "../js/stage.mjs";
import { postSlowly } from "../js/support.mjs";

/** Holds a large GGUF file, downloaded onto the GPU route, to the native CPU's bits and to a small heap. Returns the text. */
export async function assertRunsInChromium(context, path, request) {
  const server = await startSamebit([path, "--route", "cpu"]);
  const expected = await postSlowly(`${server.url}/v1/completions`, request);
  await server.stop();

  const profile = await mkdtemp(join(tmpdir(), "samebit-"));
  const browser = await launchChromiumProfile(profile);
  const site = await serve([withProbe({ probe: {} }), TESTS, files("/large/", dirname(path)), ...TEST_SITE]);
  context.after(async () => {
    await browser.close();
    site.close();
    await rm(profile, { recursive: true });
  });
  const page = await browser.newPage();
  await page.goto(site.url);
  const { info, choices, seconds } = await page.evaluate(
    async ([url, request]) => {
      const { load } = await import("/samebit/index.js");
      const start = performance.now();
      const engine = await load(url, { route: "gpu", limits: "default" });
      const seconds = (performance.now() - start) / 1000;
      return { info: engine.info, seconds, choices: (await engine.completions.create(request)).choices };
    },
    [`/large/${basename(path)}`, request],
  );
  const { heap: bytes } = await tally(page.workers()[0]);
  const heap = bytes / 2 ** 20;
  context.diagnostic(`loaded in ${seconds.toFixed(0)} s; the wasm heap reached ${heap.toFixed(0)} MiB`);
  assert.deepEqual([info.route, info.exact, choices], ["gpu", true, expected.choices]);
  assert.ok(heap > 8 && heap < 512);
  return choices[0].text;
}
