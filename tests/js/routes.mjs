// Sends the same requests to `serve` and to an engine in a page, on either route.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before } from "node:test";
import { launchChromium } from "../../scripts/browsers.mjs";
import { REAL_MODEL, startSamebit } from "../../scripts/programs.mjs";
import { files, MODELS, serve, TEST_SITE } from "../../scripts/site.mjs";
import { post, postSlowly, scratchFolder } from "./support.mjs";

// A model is its `path` on disk and its `source` in a page.
export const generated = (name) => ({ path: `tests/fixtures/models/${name}`, source: `/models/${name}` });
export const downloaded = (repository) => ({ path: join(MODELS, repository), source: repository });
export const SMOLLM2 = downloaded(REAL_MODEL);

const IMPORTS = {
  openai: "/node_modules/openai/index.mjs",
  "openai/helpers/zod": "/node_modules/openai/helpers/zod.mjs",
  zod: "/node_modules/zod/index.js",
  "zod/v3": "/node_modules/zod/v3/index.js",
  "zod/v4": "/node_modules/zod/v4/index.js",
};

/** Chromium and a site, for the tests of one file. `scratch` is served at /scratch/, and `fetched` lists the paths. */
export function useChromium() {
  const [fetched, pageErrors] = [[], []];
  let site;
  let browser;
  const chromium = {
    fetched,
    scratch: scratchFolder(),
    async openPage(context) {
      const page = await browser.newPage();
      context.after(() => page.close());
      page.on("pageerror", (error) => pageErrors.push(error));
      await page.goto(site.url);
      await page.addScriptTag({ type: "importmap", content: JSON.stringify({ imports: IMPORTS }) });
      return page;
    },
  };
  before(async () => {
    site = await serve([
      async (_request, _response, path) => void fetched.push(path),
      ...TEST_SITE,
      files("/node_modules/", "node_modules"),
      files("/tests/", "tests/js"),
      files("/fixtures/", "tests/fixtures"),
      files("/scratch/", chromium.scratch),
    ]);
    browser = await launchChromium();
  });
  after(async () => {
    await browser.close();
    site.close();
    assert.deepEqual(pageErrors, []);
  });
  return chromium;
}

/** Returns a handle to the engine. */
export function loadIn(page, model, options = {}) {
  const load = async ([source, options]) => (await import("/samebit/index.js")).load(source, options);
  return page.evaluateHandle(load, [model.source, { hub: "/hub", route: "cpu", ...options }]);
}

export async function serveModel(context, model, ...flags) {
  const server = await startSamebit([model.path, "--route", "cpu", ...flags]);
  context.after(() => server.stop());
  return server;
}

/** Each opens a model on the CPU route, and returns a function that posts a body to a path and gives the response. */
export const postersOf = (chromium) => ({
  async serve(context, model, contextLength = 512) {
    const { url } = await serveModel(context, model, "--context-length", String(contextLength));
    return (path, body) => post(url + path, body);
  },
  async "engine.fetch"(context, model, contextLength = 512) {
    const engine = await loadIn(await chromium.openPage(context), model, { contextLength });
    const send = async (engine, [path, body]) => {
      const response = await engine.fetch(path, { method: "POST", body });
      return [await response.text(), { status: response.status }];
    };
    return async (path, body) =>
      new Response(...(await engine.evaluate(send, [path, typeof body === "string" ? body : JSON.stringify(body)])));
  },
});

export async function replyOf(pending) {
  const response = await pending;
  const reply = await response.json();
  assert.equal(response.status, 200, reply.error?.message);
  return reply;
}

/** Holds all four routes to the same `choices`, `data` or `results` for each `[path, body]`, and returns those. */
export async function assertSameOnEveryRoute(page, model, requests, quantize = "q8_0") {
  const answers = {};
  const answerOf = (reply) => reply.choices ?? reply.data ?? reply.results ?? assert.fail(reply.error.message);
  const create = (engine, [path, body]) => {
    const called = path
      .split("/")
      .slice(2)
      .reduce((owner, name) => owner[name], engine);
    return (called.create ?? called)(body);
  };
  for (const route of ["cpu", "gpu"]) {
    const [native, inPage] = [[], []];
    const server = await startSamebit([model.path, "--route", route, "--quantize", quantize]);
    try {
      assert.equal((await (await fetch(`${server.url}/health`)).json()).info.route, route);
      for (const [path, body] of requests) native.push(answerOf(await postSlowly(server.url + path, body)));
    } finally {
      await server.stop();
    }
    const engine = await loadIn(page, model, { route, quantize });
    assert.equal(await engine.evaluate(({ info }) => info.route), route);
    for (const request of requests) inPage.push(answerOf(await engine.evaluate(create, request)));
    await engine.evaluate((engine) => engine.dispose());
    Object.assign(answers, { [`native ${route}`]: native, [`browser ${route}`]: inPage });
  }
  for (const [route, answer] of Object.entries(answers))
    assert.deepEqual({ [route]: answer }, { [route]: answers["native cpu"] });
  return answers["native cpu"];
}
