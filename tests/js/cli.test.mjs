// The commands run and agree.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { freePort, run, SAMEBIT, startSamebit } from "../../scripts/programs.mjs";
import { files, serve, TEST_SITE } from "../../scripts/site.mjs";
import { fixture } from "./model-files.mjs";
import { ask, post, scratchFolder, TINY } from "./support.mjs";

const samebit = (args, input) => run(SAMEBIT, args, input);
const ANSWER = ["--route", "cpu", "--temperature", "0", "-n", "8", "--ignore-eos", "--json", "--top-logprobs", "0"];
const SHORT = ["--repeat", "2", "--max-tokens", "4"];
const scratch = scratchFolder();
let server;
before(async () => {
  server = await startSamebit([TINY, "--route", "cpu"]);
});
after(() => server.stop());

const served = async (body, path = "/chat/completions") =>
  (await (await post(`${server.url}/v1${path}`, body)).json()).choices;

async function site(context, handlers) {
  const started = await serve(handlers);
  context.after(started.close);
  return started.url;
}

test("run answers as the server does, with its sampling flags, raw or as chat", async () => {
  const settings = {
    temperature: 0.9,
    top_k: 20,
    top_p: 0.9,
    min_p: 0.01,
    seed: -4,
    repeat_penalty: 1.3,
    frequency_penalty: -0.5,
    max_tokens: 12,
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name.replace("_", "-")}`, String(value)]);
  const chat = await samebit(["run", TINY, "--route", "cpu", "-p", "the cat", "--ignore-eos", ...flags]);
  assert.equal(chat.stdout, `${(await served(ask("the cat", settings)))[0].message.content}\n`);
  const raw = await samebit(["run", TINY, "-p", "the cat", "--raw", "--top-k", "40", ...ANSWER]);
  assert.deepEqual(JSON.parse(raw.stdout).choices, await served(ask("the cat"), "/completions"));
});

test("run keeps a chat's history until /clear", async () => {
  const { stdout } = await samebit(["run", TINY, "--system", "be brief", ...ANSWER], "one\r\n\ntwo\n/clear\none\n");
  const [first, second, afresh] = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).choices);
  const turns = [
    ["system", "be brief"],
    ["user", "one"],
    ["assistant", first[0].message.content],
    ["user", "two"],
  ];
  assert.deepEqual(second, await served(ask("", { messages: turns.map(([role, content]) => ({ role, content })) })));
  assert.deepEqual(afresh, first);
});

test("a model loads from a hub or a URL, and the token goes to the hub alone", async (context) => {
  const seen = [];
  const record = async (request, _response, path) => !seen.push([path, request.headers.authorization]);
  const listing = async (_request, response, path) => {
    if (path === "/mirror/owner/gguf/resolve/main/config.json") return Boolean(response.end('{"model_type":"llama"}'));
    const siblings = ["mmproj-q8_0.gguf", "tiny-q4_0.gguf", "tiny-q8_0.gguf"].map((rfilename) => ({ rfilename }));
    return path === "/mirror/api/models/owner/gguf" && Boolean(response.end(JSON.stringify({ siblings })));
  };
  const repositories = [
    files("/mirror/owner/folder/resolve/main/", TINY),
    files("/mirror/owner/gguf/resolve/main/", `${TINY}/..`),
  ];
  const url = await site(context, [record, listing, ...repositories, ...TEST_SITE]);
  const load = (source) =>
    samebit(["run", source, "-p", "hi", "--hub", `${url}/mirror/`, "--token", "secret", ...ANSWER]);
  for (const source of [
    "owner/folder",
    "owner/gguf",
    "owner/gguf:Q8_0",
    `${url}/models/tiny`,
    `${url}/models/tiny-q8_0.gguf?signed=1`,
  ]) {
    const { stdout, stderr } = await load(source);
    assert.deepEqual(JSON.parse(stdout || assert.fail(stderr)).choices, await served(ask("hi")), source);
  }
  assert.ok(seen.every(([path, token]) => token === (path.startsWith("/mirror/") ? "Bearer secret" : undefined)));
  assert.equal(seen.filter(([path]) => path === "/models/tiny-q8_0.gguf").length, 1, "one request fetches a file");

  const { status, stderr } = await load("owner/gguf:Q5_K_M");
  assert.ok(status === 1 && /no GGUF file in Q5_K_M.*tiny-q4_0.*model_not_found/.test(stderr), stderr);
});

/** The real server, with `change` made to each reply's logprobs. */
function distorted(context, change) {
  const answer = async (request, response, path) => {
    if (request.method !== "POST") return false;
    const reply = await (await post(server.url + path, await json(request))).json();
    await change(reply.choices[0].logprobs.content);
    return Boolean(response.end(JSON.stringify(reply)));
  };
  return site(context, [answer]);
}

test("agree exits with 0 for equal routes, and its report is a route in turn", async () => {
  const report = join(scratch, "report.json");
  const routes = ["a=cpu:1", "b=gpu", `c=${server.url}`].flatMap((route) => ["--route", route]);
  const { status, stdout } = await samebit([
    "agree",
    "--model",
    TINY,
    ...routes,
    ...SHORT,
    "--temperature",
    "1",
    "--seed",
    "2",
    "--json",
    report,
  ]);
  assert.equal(status, 0, stdout);
  assert.match(
    stdout,
    /\| b +\| 2 +\| yes +\| 0 +\| 32 +\|[\s\S]*\| a : c \| 1\.000 +\| 32 +\| 1\.000 +\| 0 +\| 0 +\| 0 +\| none/,
  );
  assert.equal(JSON.parse(await readFile(report)).version, 1);

  const again = (...flags) =>
    samebit(["agree", "--model", TINY, "--route", `old=${report}`, "--route", "new=cpu", ...flags]);
  assert.match((await again("--cache-prompt")).stdout, /old\/b : new +\| 1\.000[\s\S]*The routes agree/);
  assert.equal((await again("--quantize", "q4_0")).status, 1);
  assert.match((await again("--seed", "3")).stderr, /other settings \(seed\)/);
  assert.equal((await samebit(["agree", "--selftest"])).status, 0);

  assert.equal((await again("--route", "bad=cpu:0", "--json", report)).status, 2);
  assert.equal(JSON.parse(await readFile(report)).routes.length, 4, "what was measured is kept");
});

test("agree exits with 1 for a difference beyond its thresholds", async (context) => {
  const nudged = await distorted(context, (tokens) => {
    tokens[0].logprob -= 0.25;
  });
  const compare = (...flags) =>
    samebit(["agree", "--route", `a=${server.url}`, "--route", `b=${nudged}`, ...SHORT, ...flags]);
  const { status, stdout } = await compare();
  assert.ok(status === 1 && /\| 1\.000 +\| 32 +\| 0\.750 +\| 0\.250 +\| 0\.06[23]/.test(stdout), stdout);
  for (const [flags, expected] of [
    [["--max-delta", "0.3"], 0],
    [["--max-delta", "0.2"], 1],
    [["--min-exact-bit", "0.75"], 0],
  ]) {
    assert.equal((await compare(...flags)).status, expected, flags.join(" "));
  }
});

test("agree exits with 2 and says why when a route cannot be measured", async (context) => {
  const withoutIds = await distorted(context, (tokens) => tokens.map((token) => delete token.id));
  for (const [target, flags, expected] of [
    [await distorted(context, (tokens) => tokens.splice(0)), [], /b: the reply has no logprobs/],
    [withoutIds, [], /b: .*--match-by text/],
    [await distorted(context, () => new Promise(() => {})), ["--timeout", "2"], /b: no reply within 2 seconds/],
    [`http://127.0.0.1:${await freePort()}`, [], /b: the server did not answer/],
    ["gpu", [], /needs --model/],
    ["missing.json", [], /is not cpu/],
    [server.url, ["--temperature", "1"], /needs a seed/],
  ]) {
    const { status, stderr } = await samebit([
      "agree",
      "--route",
      `a=${server.url}`,
      "--route",
      `b=${target}`,
      ...SHORT,
      ...flags,
    ]);
    assert.ok(status === 2 && expected.test(stderr), stderr);
  }
  assert.equal(
    (await samebit(["agree", "--route", server.url, "--route", withoutIds, "--match-by", "text", ...SHORT])).status,
    0,
  );
});

const GGUF = fixture("tiny-q8_0.gguf");
const HALF = GGUF.subarray(0, 60_000);

async function downloadFrom(behave) {
  const { url, close } = await serve([async (_request, response) => [behave(response)].length > 0]);
  return samebit(["run", `${url}/m.gguf?secret`, "-p", "hi", ...ANSWER]).finally(close);
}

// It waits 15 seconds between its retries, which the tests above put to use.
const brokenOff = downloadFrom((response) =>
  response.writeHead(200, { "content-length": GGUF.length }).write(HALF, () => response.destroy()),
);

test("a download that is cut short, breaks off, or is a web page says so", async () => {
  for (const [download, expected] of [
    [downloadFrom((response) => response.end(HALF)), /cut short.*truncated_file/],
    [downloadFrom((response) => response.write(HALF, () => response.end())), /cut short.*truncated_file/],
    [downloadFrom((response) => response.end("<!doctype html><p>Welcome")), /HTML page.*not_a_model/],
    [downloadFrom((response) => response.writeHead(401).end()), /token.*access_denied/],
    [brokenOff, /read_failed/],
  ]) {
    const { status, stderr } = await download;
    assert.ok(status === 1 && expected.test(stderr) && !stderr.includes("secret"), stderr);
  }
});
