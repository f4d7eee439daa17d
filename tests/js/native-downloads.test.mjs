// The command line's downloads, and its use of the Hugging Face cache.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, readlink, rm, symlink, truncate, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { run, SAMEBIT, startSamebit } from "../../scripts/programs.mjs";
import { blobName, Host, inTurn, QUIRKS, sha256 } from "./faulty-server.mjs";
import { EIGHT_BITS, publishOnnx, publishSpellings } from "./hub-names.mjs";
import { fixture, flipped, folder, LFS_POINTER, MIB, PAGE, WEIGHTS, widened } from "./model-files.mjs";
import { ask, post, until } from "./support.mjs";

const TINY = folder("tiny");
const GGUF = { "tiny.gguf": fixture("tiny-q8_0.gguf") };
const [OLD, NEW] = [widened(6, 1), widened(6, 2)];
const ANSWER = "-p hi --raw --route cpu --threads 1 --temperature 0 -n 4 --ignore-eos --json --top-logprobs 2".split(
  " ",
);
const REPOSITORY = "hub/models--owner--model";
/** What each model answers from a local folder. */
const expected = new Map();

async function temporaryFolder(context) {
  const path = await mkdtemp(join(tmpdir(), "samebit-"));
  context.after(() => rm(path, { recursive: true }));
  return path;
}

/** A user with an empty HF_HOME, whose hub is a faulty host. */
async function newUser(context) {
  const [host, home] = [await Host.start(context), await temporaryFolder(context)];
  const unset = Object.keys(process.env).filter((name) => /^(HF|HUGGING_?FACE)_/.test(name));
  const env = { ...Object.fromEntries(unset.map((name) => [name, undefined])), HF_HOME: home, HF_ENDPOINT: host.hub };
  const samebit = (source, { flags = [], ...more } = {}) =>
    run(SAMEBIT, ["run", source, ...ANSWER, ...flags], "", { ...env, ...more });

  const answers = async (source, options) => {
    const { status, stdout, stderr } = await samebit(source, options);
    assert.equal(status, 0, stderr);
    return JSON.parse(stdout).choices;
  };
  const fromDisk = async (files) => {
    const path = await temporaryFolder(context);
    for (const [name, bytes] of Object.entries(files)) await writeFile(join(path, name), bytes);
    return answers(path);
  };
  const assertLoads = async (source, files, options) => {
    if (!expected.has(files)) expected.set(files, await fromDisk(files));
    assert.deepEqual(await answers(source, options), expected.get(files));
  };
  const assertWarm = async (...args) => {
    host.take();
    await assertLoads(...args);
    assert.deepEqual(host.take(), []);
  };
  const assertFails = async (source, message, options) => {
    const { status, stderr } = await samebit(source, options);
    assert.equal(status, 1, stderr);
    assert.match(stderr, message);
  };
  return { host, home, env, samebit, assertLoads, assertWarm, assertFails };
}

async function filesBelow(path) {
  const entries = await readdir(path, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => !entry.isDirectory()).map((entry) => join(entry.parentPath, entry.name));
}

test("a repository is kept as huggingface_hub keeps it, and a warm load makes no request", async (context) => {
  const { host, home, assertLoads, assertWarm } = await newUser(context);
  const commit = host.publish("owner/model", TINY);
  await assertLoads("owner/model", TINY);
  assert.equal(await readFile(join(home, REPOSITORY, "refs/main"), "utf8"), commit);
  for (const [name, bytes] of Object.entries(TINY)) {
    const link = join(home, REPOSITORY, "snapshots", commit, name);
    assert.equal(await readlink(link), `../../blobs/${blobName(name, bytes)}`);
    assert.deepEqual(await readFile(link), bytes);
  }
  assert.equal((await filesBelow(join(home, REPOSITORY))).length, 1 + 2 * Object.keys(TINY).length);
  assert.deepEqual([(await readdir(home)).sort(), await readdir(join(home, "samebit"))], [["hub", "samebit"], ["v1"]]);
  await assertWarm("owner/model", TINY);
  await assertWarm("owner/model", TINY, { HF_HUB_OFFLINE: "1" });
});

test("each way to name a repository loads its model, and one with only ONNX names its origin", async (context) => {
  const { host, assertLoads, assertFails } = await newUser(context);
  for (const [source, files] of publishSpellings(host)) await assertLoads(source, files);
  await assertFails("owner/onnx", publishOnnx(host));
});

test("an entry keeps its GGUF file, though its listing has one that is preferred", async (context) => {
  const { host, home, assertLoads, assertWarm } = await newUser(context);
  host.publish("owner/model", { "tiny-UD-Q2_K_XL.gguf": EIGHT_BITS["tiny.gguf"] });
  await assertLoads("owner/model", EIGHT_BITS);
  const path = (await filesBelow(home)).find((path) => path.endsWith("entry.json"));
  const manifest = JSON.parse(await readFile(path));
  manifest.listing.files["tiny-UD-Q4_K_XL.gguf"] = null;
  await writeFile(path, JSON.stringify(manifest));
  await assertWarm("owner/model", EIGHT_BITS);
});

test("files that huggingface_hub has downloaded to HF_HUB_CACHE are used, offline too", async (context) => {
  for (const HF_HUB_OFFLINE of [undefined, "1"]) {
    const { host, assertLoads } = await newUser(context);
    const [commit, HF_HUB_CACHE] = [host.publish("owner/model", TINY), await temporaryFolder(context)];
    const at = (...names) => join(HF_HUB_CACHE, "models--owner--model", ...names);
    for (const name of ["refs", "blobs", `snapshots/${commit}`]) await mkdir(at(name), { recursive: true });
    await writeFile(at("refs/main"), commit);
    for (const [name, bytes] of Object.entries(TINY)) {
      await writeFile(at("blobs", blobName(name, bytes)), bytes);
      await symlink(`../../blobs/${blobName(name, bytes)}`, at("snapshots", commit, name));
    }
    await assertLoads("owner/model", TINY, { HF_HUB_CACHE, HF_HUB_OFFLINE });
    assert.deepEqual(
      host.take().filter(({ name }) => HF_HUB_OFFLINE || name !== "listing"),
      [],
    );
  }
});

test("HF_HUB_OFFLINE makes no request, and is named when something is missing", async (context) => {
  const { host, assertLoads, assertWarm, assertFails } = await newUser(context);
  host.publish("owner/model", TINY);
  for (const source of ["owner/model", host.put("m", TINY)]) {
    await assertFails(source, /HF_HUB_OFFLINE/, { HF_HUB_OFFLINE: "1" });
    assert.deepEqual(host.take(), []);
    await assertLoads(source, TINY, { HF_HUB_OFFLINE: "0" });
    await assertWarm(source, TINY, { HF_HUB_OFFLINE: "1", flags: ["--cache", "update"] });
  }
});

test("--cache off stores nothing, and --cache update follows a change and works without the host", async (context) => {
  const { host, home, assertLoads, assertWarm } = await newUser(context);
  const update = { flags: ["--cache", "update"] };
  const place = (files) => [host.publish("owner/model", files) && "owner/model", host.put("m", files)];
  const sources = place(OLD);
  for (const source of sources) await assertLoads(source, OLD, { flags: ["--cache", "off"] });
  assert.deepEqual(await filesBelow(home), []);
  for (const source of sources) await assertLoads(source, OLD);
  place(NEW);
  for (const source of sources) {
    await assertWarm(source, OLD);
    await assertLoads(source, NEW, update);
    await assertWarm(source, NEW);
  }
  host.fault = () => ({ reset: true });
  for (const source of sources) await assertLoads(source, NEW, update);
});

for (const [name, quirk] of Object.entries(QUIRKS).filter(([, quirk]) => !quirk.hides)) {
  test(`a cut download ends well from a server that ${name}`, async (context) => {
    const { host, assertLoads, assertWarm } = await newUser(context);
    host.fault = () => quirk;
    const [source, cut] = [host.put("m", OLD), host.cutAt(3 * MIB)];
    await assertLoads(source, OLD);
    assert.ok(cut.reached);
    await assertWarm(source, OLD);
  });
}

test("a busy host is retried after Retry-After, and a file that changes at a cut is loaded anew", async (context) => {
  const { host, assertLoads, assertFails } = await newUser(context);
  const source = host.put("m", OLD);
  host.fault = inTurn(WEIGHTS, { status: 429, headers: { "retry-after": "301" } });
  await assertFails(source, /429/);
  host.take();
  host.fault = inTurn(WEIGHTS, { status: 503, headers: { "retry-after": "1" } }, { reset: true });
  host.cutAt(5 * MIB, () => host.put("m", NEW));
  await assertLoads(source, NEW);
  const [first, second] = host.requestsFor(WEIGHTS);
  assert.ok(second.at - first.at >= 990);
});

/** Starts a load that stalls in its second block. */
async function stalled({ host, env }, context) {
  host.publish("owner/model", OLD);
  const stall = host.stallAt(6 * MIB);
  const child = spawn(SAMEBIT, ["run", "owner/model", ...ANSWER], { env: { ...process.env, ...env }, stdio: "ignore" });
  const exited = once(child, "exit");
  context.after(() => child.kill("SIGKILL"));
  await until(() => stall.reached);
  return { child, exited, stall };
}

async function untilStored(home, bytes) {
  const sizes = async () =>
    Promise.all(
      (await filesBelow(home)).map((path) =>
        readFile(path).then(
          ({ length }) => length,
          () => 0,
        ),
      ),
    );
  await until(async () => (await sizes()).reduce((sum, size) => sum + size, 0) >= bytes);
}

test("a killed process leaves no part in the shared cache, and the next resumes", async (context) => {
  const user = await newUser(context);
  const { child, exited } = await stalled(user, context);
  await untilStored(user.home, 4 * MIB);
  child.kill("SIGKILL");
  await exited;
  const blob = join(user.home, REPOSITORY, "blobs", sha256(OLD[WEIGHTS]));
  assert.ok(!(await filesBelow(user.home)).includes(blob));
  user.host.take();
  await user.assertLoads("owner/model", OLD);
  assert.ok(user.host.sent(WEIGHTS) < 3 * MIB, `${user.host.sent(WEIGHTS)} bytes`);
  assert.equal(sha256(await readFile(blob)), sha256(OLD[WEIGHTS]));
});

for (const isKilled of [false, true]) {
  test(`two processes download once${isKilled ? ", and the second takes over from a killed first" : ""}`, async (context) => {
    const user = await newUser(context);
    const { child, exited, stall } = await stalled(user, context);
    await untilStored(user.home, 4 * MIB);
    const second = user.assertLoads("owner/model", OLD);
    // Time for the second to start a download of its own, if it were going to.
    await sleep(1000);
    assert.equal(user.host.requestsFor(WEIGHTS).length, 1);
    if (isKilled) child.kill("SIGKILL");
    else stall.resume();
    await second;
    assert.equal((await exited)[0], isKilled ? null : 0);
    assert.ok(user.host.sent(WEIGHTS) <= OLD[WEIGHTS].length + (isKilled ? 3 * MIB : 0));
  });
}

test("a process that waits for another's download says so, once", async (context) => {
  const user = await newUser(context);
  const { stall } = await stalled(user, context);
  const env = { ...process.env, ...user.env };
  const second = spawn(SAMEBIT, ["run", "owner/model", ...ANSWER], { env, stdio: ["ignore", "ignore", "pipe"] });
  const closed = once(second, "close");
  context.after(() => second.kill("SIGKILL"));
  let stderr = "";
  second.stderr.on("data", (piece) => {
    stderr += piece;
  });
  await until(() => stderr.includes("waiting for another"));
  stall.resume();
  assert.equal((await closed)[0], 0, stderr);
  assert.equal(stderr.match(/waiting for another/g).length, 1);
});

test("a damaged blob repairs itself", async (context) => {
  const { host, home, assertLoads, assertWarm } = await newUser(context);
  host.publish("owner/model", OLD);
  await assertLoads("owner/model", OLD);
  for (const [name, damage] of [
    [WEIGHTS, (path) => writeFile(path, flipped(OLD[WEIGHTS], 5 * MIB + 1))],
    [WEIGHTS, (path) => truncate(path, MIB)],
    [WEIGHTS, (path) => rm(path)],
    ["config.json", (path) => writeFile(path, flipped(OLD["config.json"], 3))],
  ]) {
    const blob = join(home, REPOSITORY, "blobs", blobName(name, OLD[name]));
    await damage(blob);
    await assertLoads("owner/model", OLD);
    assert.equal(sha256(await readFile(blob)), sha256(OLD[name]), String(damage));
    await assertWarm("owner/model", OLD);
  }
});

for (const [digest, listsAt] of [
  ["the listing's SHA-256", /revision/],
  ["a redirect's X-Linked-ETag", /^$/],
]) {
  test(`a file that does not match ${digest} is refused, and main may move meanwhile`, async (context) => {
    const { host, home, assertLoads, assertFails } = await newUser(context);
    host.listsAt = listsAt;
    host.publish("owner/model", TINY);
    host.fault = ({ name }) => (name === WEIGHTS ? { bytes: flipped(TINY[WEIGHTS], 100_001) } : undefined);
    await assertFails("owner/model", /SHA-256/);
    assert.ok(!(await filesBelow(home)).some((path) => path.endsWith(sha256(TINY[WEIGHTS]))));
    host.fault = ({ name }) => void (name === "config.json" && host.publish("owner/model", folder("qwen2")));
    await assertLoads("owner/model", TINY);
  });
}

test("a page, an LFS pointer and a /blob/ link are named, and forgotten once the server is fixed", async (context) => {
  const { host, assertLoads, assertFails } = await newUser(context);
  const source = `${host.url}/m/tiny.gguf`;
  for (const [bytes, message] of [
    [PAGE, /HTML/],
    [LFS_POINTER, /LFS pointer/],
    [GGUF["tiny.gguf"].subarray(0, 50_000), /cut short/],
  ]) {
    host.put("m", { "tiny.gguf": bytes });
    await assertFails(source, message);
  }
  host.put("m", GGUF);
  await assertLoads(source, GGUF);
  host.fault = () => ({ status: 200, body: PAGE });
  await assertFails(`${host.otherUrl}/hub/owner/gguf/blob/main/tiny.gguf`, /owner\/gguf\/resolve\/main\/tiny\.gguf/);
});

test("a gated repository needs HF_TOKEN or the token file, which go to the hub alone", async (context) => {
  const { host, home, assertLoads, assertFails } = await newUser(context);
  const off = { flags: ["--cache", "off"] };
  host.publish("owner/model", TINY);
  host.fault = ({ path, authorization }) =>
    path.includes("/resolve/") && !authorization
      ? { status: 401, headers: { "x-error-code": "GatedRepo" } }
      : undefined;
  await assertFails("owner/model", /gated/);
  await writeFile(join(home, "token"), "from-the-file\r\n");
  for (const [HF_TOKEN, token] of [
    [undefined, "from-the-file"],
    ["secret", "secret"],
  ]) {
    host.take();
    for (const source of ["owner/model", host.put("hub-not", TINY)])
      await assertLoads(source, TINY, { ...off, HF_TOKEN });
    for (const { path, authorization } of host.take())
      assert.equal(authorization, path.startsWith("/hub/") ? `Bearer ${token}` : undefined, path);
  }
});

test("a hub's names cannot place a file outside the cache", async (context) => {
  const { host, home, samebit } = await newUser(context);
  // Deep enough that every name below would stay within this test's folder.
  const HF_HOME = join(home, "a/b/c/home");
  const commit = "c".repeat(40);
  const lfs = { sha256: "../../../../escaped", size: GGUF["tiny.gguf"].length };
  for (const [index, listing] of [
    { sha: commit, siblings: [{ rfilename: "../../../../../escaped-q8_0.gguf" }] },
    { sha: "../../../../escaped", siblings: [{ rfilename: "tiny.gguf" }] },
    { sha: commit, siblings: [{ rfilename: "tiny.gguf", lfs }] },
  ].entries()) {
    host.fault = ({ name }) => ({
      status: 200,
      body: name === "listing" ? JSON.stringify(listing) : GGUF["tiny.gguf"],
    });
    const { status, stderr } = await samebit(`owner/model${index}`, { HF_HOME });
    assert.ok(status === 0 || status === 1, stderr);
    for (const path of await filesBelow(home))
      assert.ok(path.startsWith(`${HF_HOME}/`) && !path.includes("escaped"), path);
  }
});

test("a cache folder that cannot be made does not stop a load", async (context) => {
  const { host, home, assertLoads } = await newUser(context);
  await writeFile(join(home, "file"), "");
  host.publish("owner/model", folder("gemma4"));
  await assertLoads("owner/model", folder("gemma4"), { HF_HOME: join(home, "file") });
});

test("a server keeps its stored table while another process loads the same entry", async (context) => {
  const { host, env, assertWarm } = await newUser(context);
  const gemma4 = folder("gemma4");
  host.publish("owner/model", gemma4);
  const server = await startSamebit(["owner/model", "--route", "cpu"], env);
  context.after(() => server.stop());
  await assertWarm("owner/model", gemma4);
  const { choices } = await (
    await post(`${server.url}/v1/completions`, ask("hi", { max_tokens: 4, logprobs: 2 }))
  ).json();
  assert.deepEqual(choices, expected.get(gemma4));
});
