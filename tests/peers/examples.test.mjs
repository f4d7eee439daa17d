// Each example, installed from the tarball outside the checkout, gives the native engine's answer.

import assert from "node:assert/strict";
import { appendFile, readdir, readFile, realpath, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launchChromiumProfile } from "../../scripts/browsers.mjs";
import { REAL_MODEL } from "../../scripts/programs.mjs";
import { files, MODELS, ROOT, serve } from "../../scripts/site.mjs";
import { TINY } from "../js/support.mjs";
import {
  copyExample,
  nativeChoices,
  OFFLINE,
  QUESTION,
  runIn,
  startScript,
  temporaryFolder,
  visit,
  withHeaders,
} from "./installed.mjs";

const ISOLATED = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };
const STRICT = { "content-security-policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" };
const schema = {
  type: "object",
  properties: { yes: { type: "boolean" } },
  required: ["yes"],
  additionalProperties: false,
};
const STRUCTURED = {
  ...QUESTION,
  max_tokens: 48,
  chat_template_kwargs: { enable_thinking: false },
  logprobs: true,
  response_format: { type: "json_schema", json_schema: { name: "verdict", schema } },
};

const [tiny, structured] = await nativeChoices(TINY, QUESTION, STRUCTURED);
const [real] = await nativeChoices(join(MODELS, REAL_MODEL), QUESTION);
assert.ok(tiny.message.content.length > 20 && real.message.content.includes("Paris"));
assert.match(structured.message.content, /^\{\s*"yes"/);

const EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
const MODEL_FILES = [
  files("/models/tiny/", join(ROOT, TINY)),
  files("/models/real/", join(MODELS, REAL_MODEL)),
  files("/models/embedder/", join(MODELS, EMBEDDER)),
];
let modelRequests = 0;
const allowAnyOrigin = async (_request, response) => {
  modelRequests++;
  response.setHeader("access-control-allow-origin", "*");
  return false;
};
const host = await serve([allowAnyOrigin, ...MODEL_FILES]);
after(host.close);
const models = `${host.url}/models/`;

// The examples' manifests look for the tarball two folders up.
const root = await realpath(await temporaryFolder(after));
await runIn(ROOT, "npm", ["pack", "--ignore-scripts", "--pack-destination", root]);

async function install(name, { as = name, model = `${models}tiny/`, more = [] } = {}) {
  const folder = join(root, "examples", as);
  await copyExample(name, folder, model);
  await runIn(folder, "npm", ["install", "--prefer-offline", "--no-audit", "--ignore-scripts", ...more]);
  return folder;
}

async function launch(t, folder, args = []) {
  const browser = await launchChromiumProfile(`${folder}-profile`, { webgpu: false, args });
  browser.setDefaultTimeout(300_000);
  t.after(() => browser.close());
  return browser;
}

async function assertAnswer(page, expected = tiny) {
  const status = page.locator("#status", { hasNotText: /^Loading/ });
  assert.equal(await status.textContent(), "Answered on the cpu");
  assert.equal(await page.locator("#answer").textContent(), expected.message.content);
}

/** Hands what `file` imports to the test, as `globalThis.samebit`. */
async function expose(file) {
  const [, entry] = /^import \{ load \} from (".*");$/m.exec(await readFile(file, "utf8"));
  await appendFile(file, `import * as exposed from ${entry};\nglobalThis.samebit = exposed;\n`);
}

/** Makes a page fetch what plain chat does not: each build of the wasm, further threads, grammars and `agree`. */
async function assertEveryFileLoads(page, model = `${models}tiny/`) {
  await page.waitForFunction(() => "samebit" in globalThis);
  const found = await page.evaluate(
    async ([model, request]) => {
      const { agree, load } = globalThis.samebit;
      const builds = {
        threads: { threads: 2 },
        relaxed: { threads: 1 },
        simd128: { threads: 1, relaxedSimd: false },
        "simd128-threads": { threads: 2, relaxedSimd: false },
      };
      const [engines, threads, choices] = [{}, [], []];
      for (const [build, options] of Object.entries(builds)) {
        engines[build] = await load(model, options);
        threads.push(engines[build].info.threads);
        choices.push(...(await engines[build].chat.completions.create(request)).choices);
      }
      const { comparison } = (await agree(engines, { prompts: ["a hat"], repeat: 2, max_tokens: 4 })).report;
      return { threads, choices, agreed: comparison.agreed, exact: comparison.pairs.map((pair) => pair.exact_bit) };
    },
    [model, STRUCTURED],
  );
  const choices = Array(4).fill(structured);
  assert.deepEqual(found, { threads: [2, 1, 1, 2], choices, agreed: true, exact: Array(6).fill(1) });
}

/** For `samebit/inline`, whose only further file is the grammar engine. */
async function assertSchemaWorks(worker) {
  const choices = await worker.evaluate(
    async ([model, request]) => (await (await globalThis.samebit.load(model)).chat.completions.create(request)).choices,
    [`${models}tiny/`, STRUCTURED],
  );
  assert.deepEqual(choices, [structured]);
}

function assertNoWarning(output) {
  // webpack remarks on any file above 244 KiB, as the wasm is.
  const rest = output.replace(/^WARNING\S* in asset size limit|compiled with 1 warning/gm, "");
  assert.doesNotMatch(rest, /warn|error|\(!\)|⚠|externalized|does not exist/i);
}

/** Builds for production, and serves that with `start`. */
const built = (start) => async (folder) => {
  const { stdout, stderr } = await runIn(folder, "npm", ["run", "build"], { env: OFFLINE });
  assertNoWarning(stdout + stderr);
  for (const name of await readdir(join(folder, "dist"), { recursive: true }).catch(() => [])) {
    if (!name.endsWith(".js")) continue;
    assert.ok(!(await readFile(join(folder, "dist", name), "utf8")).includes(folder), `${name} has the builder's path`);
  }
  return start(folder);
};
const script =
  (name, hostFlag = "--host") =>
  (folder) =>
    startScript(folder, name, hostFlag);

/** Serves a folder's files, with no help from a bundler. */
async function serveFiles(folder) {
  const pages = files("/", folder);
  const index = (request, response, path) => pages(request, response, path === "/" ? "/index.html" : path);
  const { url, close } = await serve([...MODEL_FILES, index]);
  return { url, stop: async () => close() ?? "" };
}

/** Starts a server, and shows `use` its first page. */
async function open(browser, starting, headers, use) {
  const server = await starting;
  const front = await withHeaders(server.url, headers);
  try {
    await visit(browser, front.url, models, use);
  } catch (error) {
    throw new Error(`${error.message}\n${await server.stop()}`, { cause: error });
  } finally {
    front.close();
  }
  assertNoWarning(await server.stop());
}

const VITE = { dev: script("dev"), build: built(script("preview")) };
/** Up to this version, the development server moves a dependency's JS away from its other files. */
const VITE_7 = ["--save-dev", "vite@7.3.8"];
const OWN_WORKER = { entry: "worker.js", modes: VITE, probe: (page) => assertSchemaWorks(page.workers()[0]) };
const BUNDLED = {
  vite: { entry: "main.js", modes: VITE },
  "vite-7": { example: "vite", more: VITE_7, entry: "main.js", modes: VITE },
  webpack: {
    entry: "src/index.js",
    modes: { dev: script("dev"), build: built((folder) => serveFiles(join(folder, "dist"))) },
  },
  next: {
    entry: "app/page.jsx",
    modes: { dev: script("dev", "--hostname"), build: built(script("start", "--hostname")) },
  },
  "own-worker": OWN_WORKER,
  "own-worker-vite-7": { ...OWN_WORKER, example: "own-worker", more: VITE_7 },
};

for (const [name, { example = name, more, entry, modes, probe = assertEveryFileLoads }] of Object.entries(BUNDLED)) {
  test(name, async (t) => {
    const folder = await install(example, { as: name, more });
    const browser = await launch(t, folder);
    for (const [mode, start] of Object.entries(modes)) {
      await t.test(`${mode}: answers, with no headers`, () => open(browser, start(folder), {}, assertAnswer));
    }
    await expose(join(folder, entry));
    for (const [mode, start] of Object.entries(modes)) {
      await t.test(`${mode}: finds the package's other files, on an isolated page`, () =>
        open(browser, start(folder), ISOLATED, async (page) => {
          await assertAnswer(page);
          await probe(page);
        }),
      );
    }
  });
}

test("react", async (t) => {
  const folder = await install("react", { model: `${models}real/` });
  const assistant = join(folder, "assistant.js");
  await writeFile(assistant, (await readFile(assistant, "utf8")).replace(EMBEDDER, `${models}embedder/`));
  const browser = await launch(t, folder);
  const finds = async (page, question, note) => {
    await page.getByLabel("Question").fill(question);
    await page.getByRole("button", { name: "Ask" }).click();
    await page.getByText(question).waitFor();
    assert.match(await page.getByRole("status").filter({ hasText: "From the note" }).textContent(), note);
  };
  const answers = async (page, question, note) => {
    await finds(page, question, note);
    assert.match(await page.locator(".assistant").last().textContent(), note);
  };
  await t.test("build: answers from the nearest note, and finds notes in other languages", () =>
    open(browser, VITE.build(folder), {}, async (page) => {
      await answers(page, "Where is the spare key?", /flowerpot/);
      await finds(page, "Where is my bicycle?", /Fahrrad/);
      await finds(page, "¿Cuándo es el cumpleaños de mamá?", /誕生日/);
    }),
  );
  await t.test("dev: ten hot reloads under StrictMode leave each model one worker", () =>
    open(browser, VITE.dev(folder), {}, async (page) => {
      await page.getByLabel("Question").waitFor();
      const workers = page.workers();
      const app = join(folder, "App.jsx");
      const source = await readFile(app, "utf8");
      for (let reload = 0; reload < 10; reload++) {
        await writeFile(app, source.replace("Chat with your notes", `Reload ${reload}`));
        await page.getByRole("heading", { name: `Reload ${reload}` }).waitFor();
        // Vite's watcher drops a change that comes within 50 ms of the last.
        await sleep(100);
      }
      await answers(page, "When is the dentist?", /Tuesday/);
      assert.equal(workers.length, 2);
      assert.ok(page.workers().length === 2 && page.workers().every((worker) => workers.includes(worker)));
    }),
  );
});

test("plain, under a strict CSP", async (t) => {
  // The policy keeps the model to the page's origin too.
  const folder = await install("plain", { model: "/models/tiny/" });
  const browser = await launch(t, folder);
  const main = join(folder, "main.js");
  await expose(main);
  await t.test("answers", () => open(browser, serveFiles(folder), STRICT, assertAnswer));
  await t.test("finds the package's other files, on an isolated page", () =>
    open(browser, serveFiles(folder), { ...STRICT, ...ISOLATED }, (page) =>
      assertEveryFileLoads(page, "/models/tiny/"),
    ),
  );
  await writeFile(main, (await readFile(main, "utf8")).replace("/models/tiny/", "/models/real/"));
  await t.test("answers with the real model", () =>
    open(browser, serveFiles(folder), STRICT, (page) => assertAnswer(page, real)),
  );
});

test("extension", async (t) => {
  const folder = await install("extension");
  for (const file of ["page.js", "background.js"]) await expose(join(folder, file));
  const browser = await launch(t, folder, [`--disable-extensions-except=${folder}`, `--load-extension=${folder}`]);
  const worker = browser.serviceWorkers()[0] ?? (await browser.waitForEvent("serviceworker"));
  const show = (file, use) => visit(browser, new URL(file, worker.url()).href, models, use);

  await t.test("its service worker answers, and takes a schema", () =>
    show("popup.html", async (page) => {
      await assertAnswer(page);
      await assertSchemaWorks(worker);
    }),
  );
  await t.test("a killed service worker loads its model again, from the cache", async () => {
    const session = await browser.newCDPSession(browser.pages()[0]);
    const reaches = (status) =>
      new Promise((resolve) =>
        session.on("ServiceWorker.workerVersionUpdated", ({ versions }) => {
          if (versions.some(({ runningStatus }) => runningStatus === status)) resolve();
        }),
      );
    await Promise.all([reaches("running"), session.send("ServiceWorker.enable")]);
    await Promise.all([reaches("stopped"), session.send("ServiceWorker.stopAllWorkers")]);
    const before = modelRequests;
    await show("popup.html", assertAnswer);
    assert.equal(modelRequests, before);
  });
  await t.test("its page answers", () => show("page.html", assertAnswer));
});

for (const [name, expected] of Object.entries({ tiny, real })) {
  test(`node, with the ${name} model`, async () => {
    const folder = await install("node", { as: `node-${name}`, model: `${models}${name}/` });
    const env = { ...OFFLINE, XDG_CACHE_HOME: join(folder, "cache") };
    const { stdout, stderr } = await runIn(folder, "npm", ["start", "--silent"], { env });
    assert.deepEqual([stdout, stderr], [`${expected.message.content}\n`, ""]);
  });
}
