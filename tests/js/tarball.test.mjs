// What `npm pack` ships: its manifest and types, and how much of it a page fetches.

import assert from "node:assert/strict";
import { access, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { before, test } from "node:test";
import { gzipSync } from "node:zlib";
import { launchChromium } from "../../scripts/browsers.mjs";
import { run } from "../../scripts/programs.mjs";
import { files, serve, TEST_SITE } from "../../scripts/site.mjs";
import { linksOf } from "./markdown.mjs";
import { ask, scratchFolder } from "./support.mjs";

const MAX_CHAT_BYTES = 1_200_000;
const ENTRIES = ["index", "inline", "prompt-api"];
const folder = scratchFolder();
const dist = join(folder, "package/pkg/dist");
let tarball;

async function succeed(program, ...args) {
  const { status, stdout, stderr } = await run(program, args);
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

before(async () => {
  tarball = join(
    folder,
    (await succeed("npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", folder)).trim(),
  );
  await succeed("tar", "--extract", "--file", tarball, "--directory", folder);
});

test("publint and arethetypeswrong have no objection", async () => {
  assert.match(await succeed("node_modules/.bin/publint", "run", tarball, "--strict"), /All good/);
  await succeed("node_modules/.bin/attw", tarball, "--profile", "esm-only");
});

test("it has every file that its README links to", async () => {
  const paths = linksOf("README.md").filter((link) => !/^([a-z]+:|#)/.test(link));
  assert.ok(paths.length > 10);
  for (const path of paths) await access(join(folder, "package", path.split("#")[0]));
});

test("its types check in a strict project that has no other types", async () => {
  const options = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--target",
    "es2022",
    "--module",
    "nodenext",
    "--types",
    "",
  ];
  await succeed("node_modules/.bin/tsc", ...options, ...ENTRIES.map((entry) => join(dist, `${entry}.d.ts`)));
});

test("its types fit those of the openai package and of the Prompt API", async () => {
  await succeed("node_modules/.bin/tsc", "--project", "tests/types");
});

test("its code has no eval, no dynamic import and no remote address", async () => {
  const scripts = (await readdir(dist, { recursive: true })).filter((name) => name.endsWith(".js"));
  assert.ok(scripts.length > 20);
  for (const name of scripts) {
    // A comment in wasm-bindgen's glue links to MDN.
    const code = (await readFile(join(dist, name), "utf8")).replace(/^ *\/\/.*$/gm, "");
    assert.doesNotMatch(code, /\b(eval|new Function|import)\(|https?:\/\//, name);
  }
});

test("importing it does nothing", async () => {
  const code = `const before = Reflect.ownKeys(globalThis).length;
    for (const name of ["fetch", "WebAssembly", "process", "setTimeout"]) {
      Object.defineProperty(globalThis, name, { get: () => { throw new Error(name + " was used"); } });
    }
    await Promise.all(${JSON.stringify(ENTRIES)}.map((entry) => import(${JSON.stringify(dist)} + "/" + entry + ".js")));
    if (Reflect.ownKeys(globalThis).length !== before) throw new Error("a global was added");`;
  await succeed(process.execPath, "--input-type=module", "--eval", code);
});

test("plain chat fetches at most 1.2 MB gzipped, with each build", async (context) => {
  const fetched = new Set();
  const record = async (_request, response, path) => {
    response.setHeader("cross-origin-opener-policy", "same-origin");
    response.setHeader("cross-origin-embedder-policy", "require-corp");
    response.setHeader("cache-control", "no-store");
    if (path.startsWith("/packed/")) fetched.add(path.slice("/packed/".length));
  };
  const [site, browser] = [await serve([record, files("/packed/", dist), ...TEST_SITE]), await launchChromium()];
  context.after(() => browser.close().finally(site.close));
  for (const [entry, build, options] of [
    ["index", "simd128", { threads: 1, relaxedSimd: false }],
    ["index", "simd128-threads", { threads: 2, relaxedSimd: false }],
    ["index", "relaxed", { threads: 1 }],
    ["index", "threads", { threads: 2 }],
    ["inline", "relaxed", {}],
  ]) {
    const page = await browser.newPage();
    await page.goto(site.url);
    fetched.clear();
    await page.evaluate(
      async ([entry, options, request]) => {
        const engine = await (await import(`/packed/${entry}.js`)).load("/models/tiny/", options);
        await engine.chat.completions.create(request);
      },
      [entry, options, ask("hi")],
    );
    await page.close();
    assert.ok(fetched.has(`wasm/${build}/samebit_bg.wasm`));
    let bytes = 0;
    for (const file of fetched) bytes += gzipSync(await readFile(join(dist, file))).length;
    context.diagnostic(`${entry} with ${build}: ${bytes} bytes in ${fetched.size} files`);
    assert.ok(bytes <= MAX_CHAT_BYTES, `${entry} with ${build} is ${bytes} bytes`);
  }
});
