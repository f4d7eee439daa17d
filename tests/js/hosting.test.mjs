// Where the package may be served from and run: a strict policy, moved files, another origin, the caller's own workers.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { startSamebit } from "../../scripts/programs.mjs";
import { files, serve, TEST_SITE } from "../../scripts/site.mjs";
import { ask, CHAT, LEAN_GPU, post, TINY } from "./support.mjs";

const STRICT = { "content-security-policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" };
const ISOLATED = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };
const REQUEST = ask("the cat", { temperature: 0.8, seed: 1, ignore_eos: false, regex: "[a-z ]{12}" });
let browser;
let expected;

before(async () => {
  browser = await launchChromium();
  const server = await startSamebit([TINY, "--route", "cpu"]);
  expected = (await (await post(server.url + CHAT, REQUEST)).json()).choices;
  await server.stop();
});
after(() => browser.close());

/** Also runs as part of a worker's script. */
async function answer(load, options, request) {
  try {
    const engine = await load("/models/tiny/", { route: "cpu", ...options });
    const { choices } = await engine.chat.completions.create(request);
    await engine.dispose();
    return { choices, info: engine.info };
  } catch ({ code, message }) {
    return { code, message };
  }
}

const ownWorker = (entry) => `import { load } from "/samebit/${entry}.js";
  addEventListener("message", async ({ data, ports }) => ports[0].postMessage(await (${answer})(load, ...data)));`;

async function open(context, headers = {}, ...handlers) {
  const fetched = [];
  const common = async (_request, response, path) => {
    fetched.push(path);
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    const [, entry] = /^\/own-(\w+)\.js$/.exec(path) ?? [];
    return entry && response.writeHead(200, { "content-type": "text/javascript" }).end(ownWorker(entry));
  };
  const [site, page] = [await serve([common, ...handlers, ...TEST_SITE]), await browser.newPage()];
  context.after(() => page.close().finally(site.close));
  await page.goto(site.url);
  const inPage = (options, entry = "/samebit/index.js") =>
    page.evaluate(`import("${entry}").then(({ load }) => (${answer})(load, ${options}, ${JSON.stringify(REQUEST)}))`);
  const inWorker = (kind, entry, options) =>
    page.evaluate(
      async ([kind, script, data]) => {
        if (kind === "service") await navigator.serviceWorker.register(script, { type: "module" });
        const worker =
          kind === "service" ? (await navigator.serviceWorker.ready).active : new Worker(script, { type: "module" });
        const { port1, port2 } = new MessageChannel();
        worker.postMessage(data, [port2]);
        return new Promise((resolve) => Object.assign(port1, { onmessage: ({ data }) => resolve(data) }));
      },
      [kind, `/own-${entry}.js`, [options, REQUEST]],
    );
  return { url: site.url, fetched, inPage, inWorker };
}

const assertAnswers = (outcome) => assert.deepEqual(outcome.choices, expected, outcome.message);

function assertFails({ code, message }, pattern) {
  assert.equal(code, "read_failed", message);
  assert.match(message, pattern);
}

test("a strict policy needs only wasm-unsafe-eval, with threads too, and its lack is named", async (context) => {
  const outcome = await (await open(context, { ...STRICT, ...ISOLATED })).inPage("{ threads: 2 }");
  assertAnswers(outcome);
  assert.equal(outcome.info.threads, 2);
  const stricter = await open(context, { "content-security-policy": "default-src 'self'" });
  assertFails(await stricter.inPage("{}"), /samebit_bg\.wasm.*wasm-unsafe-eval/s);
});

test("assets moves every worker and wasm module, or only some", async (context) => {
  const { fetched, inPage } = await open(context, { ...STRICT, ...ISOLATED }, files("/moved/", "pkg/dist"));
  const assets = () => fetched.splice(0).filter((path) => /\.wasm$|workers\/(?!serve|pool|join)/.test(path));
  assertAnswers(await inPage(`{ threads: 2, assets: "moved" }`));
  const all = ["workers/threads.js", "wasm/threads/samebit_bg.wasm", "workers/thread.js", "wasm/grammar.wasm"];
  assert.deepEqual(
    assets(),
    all.map((file) => `/moved/${file}`),
  );
  assertAnswers(await inPage(`{ threads: 1, assets: (file) => file.endsWith("bg.wasm") && "/moved/" + file }`));
  const some = ["/samebit/workers/relaxed.js", "/moved/wasm/relaxed/samebit_bg.wasm", "/samebit/wasm/grammar.wasm"];
  assert.deepEqual(assets(), some);

  const listed = await inPage(
    `{ threads: 2, relaxedSimd: false, assets: (file) => /simd128[./]/.test(file) && "/moved/" + file }`,
  );
  assertAnswers(listed);
  assert.match(listed.info.reason, /one thread, since assets gives no URL for the files of simd128-threads/);
  assertAnswers(await inPage(`{ threads: 2, relaxedSimd: false, assets: "moved" }`));
  assert.ok(assets().includes("/moved/workers/simd128-thread.js"));
});

test("a wrong content type does no harm, and a file that is not there is named", async (context) => {
  const untyped = async (request, response, path) => {
    const writeHead = response.writeHead.bind(response);
    if (path.endsWith(".wasm")) response.writeHead = (status) => writeHead(status, { "content-type": "text/plain" });
    return files("/samebit/", "pkg/dist")(request, response, path);
  };
  const { inPage } = await open(context, {}, untyped);
  assertAnswers(await inPage("{}"));
  assertFails(await inPage(`{ assets: "/absent/" }`), /absent\/workers\/relaxed\.js could not be loaded.*`assets`/);
  assertFails(await inPage(`{ assets: (file) => file.endsWith(".wasm") && "/absent" }`), /absent could not.*404/);
  assertFails(await inPage(`{ assets: (file) => file.endsWith(".wasm") && "/" }`), /an HTML page/);
  assert.equal((await inPage("{ assets: 1 }")).code, "invalid_option");
});

test("the package may be imported from another origin", async (context) => {
  const [other, own] = [await open(context, { "access-control-allow-origin": "*" }), await open(context, ISOLATED)];
  const outcome = await own.inPage("{ threads: 2 }", `${other.url}/samebit/index.js`);
  assertAnswers(outcome);
  assert.equal(outcome.info.threads, 2);
  assert.ok(!own.fetched.some((path) => path.startsWith("/samebit/")));
});

test("the caller's worker runs the engine itself, or in a nested worker", async (context) => {
  const { fetched, inWorker } = await open(context, STRICT);
  const outcome = await inWorker("dedicated", "inline", { threads: 2 });
  assertAnswers(outcome);
  assert.match(outcome.info.reason, /one thread, since it runs in its caller's thread/);
  assert.ok(!fetched.some((path) => path.includes("/workers/")));
  assertAnswers(await inWorker("dedicated", "index", {}));
});

test("a service worker runs the GPU route and caches its model, and is told which entry it needs", async (context) => {
  const { fetched, inWorker } = await open(context, STRICT);
  assertAnswers(await inWorker("service", "inline", {}));
  fetched.length = 0;
  const outcome = await inWorker("service", "inline", LEAN_GPU);
  assertAnswers(outcome);
  assert.deepEqual([outcome.info.route, fetched.filter((path) => path.startsWith("/models/"))], ["gpu", []]);
  assertFails(await (await open(context)).inWorker("service", "index", {}), /samebit\/inline/);
});
