// The package in Node: paths, its cache on disk, and leaving the process free to exit.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { openAsBlob } from "node:fs";
import { mkdtemp, readdir, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeEach, test } from "node:test";
import { pathToFileURL } from "node:url";
import { cache, load } from "samebit";
import * as inline from "samebit/inline";
import { run, startSamebit } from "../../scripts/programs.mjs";
import { Host } from "./faulty-server.mjs";
import { publishOnnx, publishSpellings } from "./hub-names.mjs";
import { fixture, folder, MIB, WEIGHTS, widened } from "./model-files.mjs";
import { ask, post, RAW, scratchFolder, TINY, until } from "./support.mjs";

const MODELS = "tests/fixtures/models";
const REQUEST = ask("the cat", { temperature: 0.8, seed: 1, top_logprobs: 5 });

const scratch = scratchFolder();

beforeEach(async () => {
  Object.assign(process.env, { XDG_CACHE_HOME: await mkdtemp(join(scratch, "cache-")), HF_ENDPOINT: "", HF_TOKEN: "" });
});

async function native(model, route = RAW, request = REQUEST) {
  const server = await startSamebit([model, "--route", "cpu"]);
  return (await post(server.url + route, request)).json().finally(() => server.stop());
}

async function answer(source, options, loadWith = load) {
  const engine = await loadWith(source, options);
  return engine.completions.create(REQUEST).finally(() => engine.dispose());
}

const script = (code) => ["--input-type=module", "--eval", `import { load } from "samebit"; ${code}`];

test("a path loads as it does natively, under the same name and with the same bits", async () => {
  for (const path of [
    TINY,
    `${TINY}/config.json`,
    `${MODELS}/gemma4.gguf`,
    `${MODELS}/qwen3-split-00002-of-00003.gguf`,
  ]) {
    const [ours, theirs] = [await answer(path), await native(path)];
    assert.deepEqual(ours.choices, theirs.choices, path);
    if (!path.includes("split")) assert.equal(ours.model, theirs.model);
  }
  const { choices } = await native(`${MODELS}/gemma4.gguf`);
  assert.deepEqual((await answer(pathToFileURL(`${MODELS}/gemma4.gguf`), {}, inline.load)).choices, choices);
  assert.deepEqual((await answer(new Blob([fixture("gemma4.gguf")]))).choices, choices);

  const embedder = await load(`${MODELS}/bert/`);
  const { data } = await embedder.embeddings.create({ input: "a hat" }).finally(() => embedder.dispose());
  assert.deepEqual(data, (await native(`${MODELS}/bert`, "/v1/embeddings", { input: "a hat" })).data);
});

test("what cannot be loaded is named", async () => {
  await assert.rejects(load("./absent.gguf"), { code: "model_not_found", message: /absent\.gguf/ });
  await assert.rejects(load("./docs"), { code: "model_not_found", message: /docs.config\.json/ });
  await assert.rejects(load("README.md"), { code: "not_a_model" });
  await assert.rejects(load("file://elsewhere/a%2Fb.gguf"), { code: "invalid_option", param: "source" });
  await assert.rejects(load(TINY, { route: "gpu" }), { code: "gpu_unavailable", message: /no WebGPU/ });
  await assert.rejects(load(TINY, { assets: "./absent" }), { code: "read_failed", message: /absent.workers/ });
  await assert.rejects(load(await openAsBlob(`${MODELS}/gemma4.gguf`)), { code: "invalid_option", message: /path/ });
});

test("each way to name a repository loads its model, and one with only ONNX names its origin", async (context) => {
  const host = await Host.start(context);
  const choices = async (source) => (await answer(source, { hub: host.hub, threads: 1 }, inline.load)).choices;
  for (const [source, files] of publishSpellings(host)) {
    assert.deepEqual(await choices(source), await choices(new Blob(Object.values(files))), source);
  }
  const message = publishOnnx(host);
  await assert.rejects(choices("owner/onnx"), { code: "model_not_found", message });
});

test("with the globals of Deno's workers, a model runs on the CPU and is cached on disk", async (context) => {
  const host = await Host.start(context);
  // They have WebGPU, a location and Worker, but neither Window nor WorkerGlobalScope.
  const code = `Object.defineProperty(globalThis, "navigator", { value: { gpu: {} } });
    Object.assign(globalThis, { Deno: {}, Worker: class {}, location: new URL("file:///worker.js") });
    const { load: inline } = await import("samebit/inline");
    console.log((await inline("${host.put("tiny", folder("tiny"))}")).info.route);`;
  const printed = await run(process.execPath, script(code), "", { XDG_CACHE_HOME: process.env.XDG_CACHE_HOME });
  assert.deepEqual(printed, { status: 0, stdout: "cpu\n", stderr: "" });
  assert.equal((await cache.list())[0].complete, true);
});

test("a load that waits for another's download says so, once", async (context) => {
  const host = await Host.start(context);
  const source = host.put("tiny", folder("tiny"));
  const stall = host.stallAt(100_000);
  const events = [];
  const first = answer(source, { onEvent: ({ type }) => events.push(`first ${type}`) }, inline.load);
  await until(() => stall.reached);
  const second = answer(source, { onEvent: ({ type }) => events.push(`second ${type}`) }, inline.load);
  await until(() => events.length > 0);
  stall.resume();
  await Promise.all([first, second]);
  assert.deepEqual(events, ["second waiting"]);
});

test("two loads at once download a model once, and it then loads without a request", async (context) => {
  const host = await Host.start(context);
  host.publish("owner/tiny", folder("tiny"));
  Object.assign(process.env, { HF_ENDPOINT: host.hub, HF_TOKEN: "secret" });
  const { choices } = await native(TINY);
  for (const reply of await Promise.all([answer("owner/tiny"), answer("owner/tiny")])) {
    assert.deepEqual(reply.choices, choices);
  }
  assert.equal(host.requestsFor(WEIGHTS).length, 1);
  assert.equal(host.take()[0].authorization, "Bearer secret");
  assert.deepEqual((await answer("owner/tiny")).choices, choices);
  assert.deepEqual(host.take(), []);

  const [entry, ...others] = await cache.list();
  assert.deepEqual([entry.model, entry.complete, others], ["owner/tiny", true, []]);
  assert.ok(entry.bytes > fixture(`tiny/${WEIGHTS}`).length);
  assert.deepEqual([await cache.delete("owner/tiny"), await cache.list()], [true, []]);

  await answer("owner/tiny", { hub: host.hub });
  assert.deepEqual([...new Set(host.take().map(({ authorization }) => authorization))], [undefined]);
});

test("a killed process's download is in use until its lock is stale, and is then resumed", async (context) => {
  const host = await Host.start(context);
  const source = host.put("wide", widened(16, 1));
  const stall = host.stallAt(14 * MIB);
  const child = spawn(process.execPath, script(`await load(${JSON.stringify(source)})`));
  context.after(() => child.kill("SIGKILL"));
  await until(async () => stall.reached && (await cache.list())[0]?.bytes > 8 * MIB);
  await assert.rejects(cache.clear(), { code: "cache_busy" });
  child.kill("SIGKILL");
  await once(child, "exit");

  const locks = join(process.env.XDG_CACHE_HOME, "samebit/locks");
  for (const name of await readdir(locks)) await utimes(join(locks, name), 0, 0);
  host.take();
  const { choices } = await answer(source);
  assert.ok(host.sent(WEIGHTS) < 10 * MIB);
  assert.deepEqual(choices, (await answer(source, { cache: false })).choices);
});

test("an inline load that is stopped while it waits for another leaves no lock behind", async (context) => {
  const host = await Host.start(context);
  const [source, stall] = [host.put("wide", widened(4, 1)), host.stallAt(MIB)];
  const first = inline.load(source);
  await until(() => stall.reached);
  // A load that waits gets the other's progress.
  const waiting = new AbortController();
  const onProgress = ({ phase }) => phase === "weights" && waiting.abort();
  await assert.rejects(inline.load(source, { signal: waiting.signal, onProgress }), { code: "aborted" });
  stall.resume();
  await (await first).dispose();
  await cache.clear();
  assert.deepEqual(await cache.list(), []);
});

test("an entry cannot be deleted while an engine reads its stored table", async (context) => {
  const host = await Host.start(context);
  const engine = await load(host.put("gemma4", folder("gemma4")));
  await assert.rejects(cache.clear(), { code: "cache_busy" });
  await engine.dispose();
  await cache.clear();
  assert.deepEqual(await cache.list(), []);
});

test("a cache that cannot be written is told of, and the model loads", async (context) => {
  const [host, events] = [await Host.start(context), []];
  process.env.XDG_CACHE_HOME = join(scratch, "a file");
  await writeFile(process.env.XDG_CACHE_HOME, "");
  await answer(host.put("tiny", folder("tiny")), { onEvent: ({ type }) => events.push(type) });
  assert.deepEqual(events, ["not_cached"]);
});

test("a process waits for an answer, and exits without a dispose", async () => {
  const stream = `await (await load("${TINY}")).completions.create(${JSON.stringify({ ...REQUEST, stream: true })})`;
  const code = `for await (const { choices } of ${stream}) process.stdout.write(choices[0].text);`;
  const printed = await run(process.execPath, script(code));
  assert.deepEqual(printed, { status: 0, stdout: (await native(TINY)).choices[0].text, stderr: "" });
});

test("disposing of an inline engine frees its wasm instance", async () => {
  const code = `const { load: inline } = await import("samebit/inline");
    const [instantiate, memories] = [WebAssembly.instantiate, []];
    WebAssembly.instantiate = async (...args) => {
      const instance = await instantiate(...args);
      if (instance.exports?.load) memories.push(new WeakRef(instance.exports.memory));
      return instance;
    };
    globalThis.engines = [await inline("${TINY}"), await inline("${TINY}")];
    await engines[0].dispose();
    for (let round = 0; round < 10; round++) await new Promise((next) => setTimeout(next, 10)).then(() => gc());
    console.log(memories.map((memory) => Boolean(memory.deref())).join(), (await engines[1].tokenize("a")).length);`;
  assert.equal((await run(process.execPath, ["--expose-gc", ...script(code)])).stdout, "false,true 1\n");
});
