// Gives each test empty storage, a faulty host, and tabs whose workers carry the probe.

import assert from "node:assert/strict";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before } from "node:test";
import { launchChromium, launchChromiumProfile } from "../../scripts/browsers.mjs";
import { files, ROOT, serve, TEST_SITE } from "../../scripts/site.mjs";
import { Host } from "./faulty-server.mjs";
import { until } from "./support.mjs";

export const TESTS = files("/tests/", join(ROOT, "tests/js"));

/** Makes the probe the first import of each engine's worker. */
export const withProbe = (stage) => async (_request, response, path) => {
  const [, script] = /^\/samebit\/(workers\/(?:relaxed|simd128|simd128-threads|threads)\.js)$/.exec(path) ?? [];
  if (!script) return false;
  const probe = `/tests/worker-probe.mjs?settings=${encodeURIComponent(JSON.stringify(stage.probe))}`;
  const source = `import "${probe}";\n${await readFile(join(ROOT, "pkg/dist", script))}`;
  response.writeHead(200, { "content-type": "text/javascript", "cache-control": "no-store" }).end(source);
  return true;
};

class Stage {
  /** The settings of worker-probe.mjs for workers that start from now on. */
  probe = {};
  /** What was thrown in a page or a worker and never caught; it fails the test. */
  uncaught = [];

  static async start(context, profile, probe = {}) {
    const stage = Object.assign(new Stage(), { profile, probe, host: await Host.start(context) });
    stage.site = await serve([withProbe(stage), TESTS, ...TEST_SITE]);
    context.after(async () => {
      await stage.profile.close();
      stage.site.close();
      assert.deepEqual(stage.uncaught, []);
    });
    stage.page = await stage.newTab();
    return stage;
  }

  async newTab() {
    const page = await this.profile.newPage();
    page.on("pageerror", (error) => this.uncaught.push(error.message));
    await page.goto(this.site.url);
    await page.evaluate(() => import("/tests/in-page.mjs").then(() => {}));
    return page;
  }

  /** See `attempt` in in-page.mjs. */
  attempt(source, options = {}, page = this.page) {
    return page.evaluate((args) => attempt(...args), [source, { hub: this.host.hub, ...options }]);
  }

  /** The same, and fails unless the model gives this answer. */
  async assertLoads(source, expected, options = {}, page = this.page) {
    const outcome = await this.attempt(source, options, page);
    assert.equal(outcome.error, undefined, JSON.stringify([outcome.error, outcome.events]));
    assert.deepEqual(outcome.answer, expected);
    return outcome;
  }

  /** The same, and fails unless the host is left alone. */
  async assertWarm(source, expected, options = {}, page = this.page) {
    this.host.take();
    const outcome = await this.assertLoads(source, expected, options, page);
    assert.deepEqual(this.host.take(), []);
    return outcome;
  }

  async assertFails(source, code, message, options = {}) {
    const outcome = await this.attempt(source, options);
    assert.equal(outcome.error?.code, code, JSON.stringify([outcome.error, outcome.events]));
    assert.match(outcome.error.message, message);
    return outcome;
  }

  /** Leaves an engine in the page's `engine`, and returns its worker. */
  async open(source, options = {}) {
    await this.untilNoWorkers();
    await this.page.evaluate(
      (args) => openEngine(...args).then(() => {}),
      [source, { hub: this.host.hub, ...options }],
    );
    await until(() => this.page.workers().length === 1);
    return this.page.workers()[0];
  }

  untilNoWorkers() {
    return until(() => this.page.workers().length === 0);
  }

  /** The last report of each worker so far. */
  tallies() {
    return this.page.evaluate(() => [...tallies.values()]);
  }

  entries() {
    return this.page.evaluate(() => cache.list());
  }

  /** In bytes; without one, the browser's own comes back. */
  async setQuota(quotaSize) {
    this.devtools ??= await this.profile.newCDPSession(this.page);
    await this.devtools.send("Storage.overrideQuotaForOrigin", { origin: this.site.url, quotaSize });
  }
}

/** The other stages are private windows, whose storage is in memory. This one has a profile, and can `restart`. */
export async function startOnDisk(context) {
  const folder = await mkdtemp(join(tmpdir(), "samebit-profile-"));
  const launch = () => launchChromiumProfile(folder, { webgpu: false });
  const stage = await Stage.start(context, await launch());
  context.after(() => rm(folder, { recursive: true }));
  stage.restart = async () => {
    await stage.profile.close();
    stage.profile = await launch();
    stage.page = await stage.newTab();
  };
  return stage;
}

/** Runs Chromium for a file's tests. */
export function useStages() {
  let browser;
  const answers = new Map();
  before(async () => {
    browser = await launchChromium();
  });
  after(() => browser.close());

  const startStage = async (context, probe) => Stage.start(context, await browser.newContext(), probe);

  /** What a model answers when nothing goes wrong and nothing is cached. */
  async function undisturbed(files) {
    if (!answers.has(files)) {
      const endings = [];
      const stage = await startStage({ after: (ending) => endings.push(ending) });
      const source = stage.host.put("model", files) + (Object.keys(files).find((name) => name.endsWith(".gguf")) ?? "");
      const { answer, error } = await stage.attempt(source, { cache: false });
      for (const ending of endings) await ending();
      assert.equal(error, undefined, error?.message);
      answers.set(files, answer);
    }
    return answers.get(files);
  }
  return { startStage, undisturbed };
}

export const ofType = (events, type) => events.filter((event) => event.type === type);

export const setProbe = (worker, settings) =>
  worker.evaluate((settings) => void Object.assign(probe, settings), settings);
export const tally = (worker) => worker.evaluate(() => probe.tally());
/** Of the page's engine. */
export const state = (page) => page.evaluate(() => ({ info: engine.info, events: latest.events }));
