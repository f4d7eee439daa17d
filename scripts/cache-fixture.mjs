// Dumps what loading two tiny models leaves in a browser's storage: node scripts/cache-fixture.mjs FOLDER
// Run it once for each new cache format. The dumps in tests/fixtures/cache stand for users' disks, and never change.

import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { readStored, storedSizes } from "../tests/js/opfs.mjs";
import { launchChromium } from "./browsers.mjs";
import { ROOT, serve, TEST_SITE } from "./site.mjs";

/** An entry's key has its origin in it, so this one has no port, and is answered without the network. */
const ORIGIN = "http://models.localhost";
const COMMIT = "0123456789abcdef0123456789abcdef01234567";
const TINY_MODELS = join(ROOT, "tests/fixtures/models");

/** @returns {Promise<Map<string, string | Buffer>>} */
async function hostedFiles() {
  const hosted = new Map();
  const siblings = [];
  for (const rfilename of await readdir(join(TINY_MODELS, "tiny"))) {
    const bytes = await readFile(join(TINY_MODELS, "tiny", rfilename));
    const lfs = { sha256: createHash("sha256").update(bytes).digest("hex"), size: bytes.length };
    siblings.push({ rfilename, size: bytes.length, ...(rfilename.endsWith(".safetensors") && { lfs }) });
    hosted.set(`/hub/owner/tiny/resolve/${COMMIT}/${rfilename}`, bytes);
  }
  hosted.set("/hub/api/models/owner/tiny/revision/main", JSON.stringify({ sha: COMMIT, siblings }));
  return hosted.set("/tiny-q4_0.gguf", await readFile(join(TINY_MODELS, "tiny-q4_0.gguf")));
}

const destination = process.argv[2];
if (!destination) throw new Error("usage: node scripts/cache-fixture.mjs FOLDER");
// This fails if the folder exists.
await mkdir(destination);

const [hosted, site, browser] = await Promise.all([hostedFiles(), serve(TEST_SITE), launchChromium()]);
try {
  const page = await browser.newPage();
  await page.context().route(`${ORIGIN}/**`, (route) => {
    const body = hosted.get(new URL(route.request().url()).pathname);
    return route.fulfill({
      status: body ? 200 : 404,
      body: body ?? "",
      headers: { "access-control-allow-origin": "*" },
    });
  });
  await page.goto(site.url);
  await page.evaluate(
    async ({ script, origin }) => {
      const { load } = await import(script);
      for (const source of ["owner/tiny", `${origin}/tiny-q4_0.gguf`])
        await (await load(source, { hub: `${origin}/hub`, route: "cpu" })).dispose();
    },
    { script: "/samebit/index.js", origin: ORIGIN },
  );
  for (const path of Object.keys(await storedSizes(page))) {
    await mkdir(dirname(join(destination, path)), { recursive: true });
    await writeFile(join(destination, path), await readStored(page, path));
  }
} finally {
  await browser.close();
  site.close();
}
