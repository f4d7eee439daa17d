// The nginx configuration of docs/server.md, in front of one replica on each route. `make test-full` runs this.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { freePort, startSamebit } from "../../scripts/programs.mjs";
import { ROOT } from "../../scripts/site.mjs";
import { blocksOf } from "../js/markdown.mjs";
import { ask, assertRefused, CHAT, post, RAW, TINY, until } from "../js/support.mjs";

const NGINX = process.env.NGINX ?? join(ROOT, ".tools/nginx/bin/nginx");
const NOBODY = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
const SEEDED = ask("the cat", { temperature: 0.8, seed: 1, top_logprobs: 3 });
/** One token at once, and then minutes of prefill. Its body is past nginx's default limit. */
const HOG = { prompt: [[9], ...Array(40).fill(Array(29_000).fill(9))], max_tokens: 1, cache_prompt: false };

let cpu;
let gpu;
let nginx;

/** `addresses` replace those of the manual. Each reply names the replicas that were tried in `x-tried`. */
async function startNginx(addresses) {
  const folder = await mkdtemp(join(tmpdir(), "samebit-"));
  await chmod(folder, 0o777);
  const documented = blocksOf("docs/server.md").find(({ kind }) => kind === "nginx").code;
  const temporary = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"].map((use) => `${use}_temp_path ${folder};`);
  const config = `daemon off; pid ${folder}/pid; events {}
    http {
      access_log off; ${temporary.join(" ")}
      add_header x-tried $upstream_addr always;
      ${documented.replace(/127\.0\.0\.1:(\d+)/g, (_, port) => new URL(addresses[port]).host)}
    }`;
  await writeFile(`${folder}/nginx.conf`, config);
  const args = ["-e", `${folder}/errors`, "-c", `${folder}/nginx.conf`];
  const child = spawn(NGINX, args, { ...NOBODY, cwd: folder, stdio: ["ignore", "ignore", "inherit"] });
  const exited = once(child, "exit");
  const answers = () => fetch(`${addresses[8080]}/health`).catch(() => false);
  await Promise.race([until(answers), exited.then(() => assert.fail("nginx has ended"))]);
  const stop = async () => {
    child.kill();
    await exited;
    await rm(folder, { recursive: true });
  };
  return { url: addresses[8080], stop };
}

before(async () => {
  const flags = ["--context-length", "30000", "--max-queue", "1", "--require-exact"];
  cpu = await startSamebit([TINY, "--route", "cpu", ...flags]);
  gpu = await startSamebit([TINY, "--route", "gpu", ...flags]);
  nginx = await startNginx({ 8080: `http://127.0.0.1:${await freePort()}`, 8081: cpu.url, 8082: gpu.url });
});
after(() => Promise.all([nginx, cpu, gpu].map((server) => server?.stop())));

const health = async ({ url }) => (await fetch(`${url}/health`)).json();
const untilPending = (replica, count) => until(async () => (await health(replica)).pending === count);

/** A reply without what the manual says may differ. */
async function comparable(response) {
  assert.equal(response.status, 200);
  const { id, created, timings, ...reply } = await response.json();
  delete reply.usage.prompt_tokens_details.cached_tokens;
  return reply;
}

/** Sends four requests through nginx, holds each to `expected`, and returns the orders in which routes were tried. */
async function routesTried(body, expected) {
  const routeAt = { [new URL(cpu.url).host]: "cpu", [new URL(gpu.url).host]: "gpu" };
  const tried = new Set();
  for (let count = 0; count < 4; count++) {
    const response = await post(nginx.url + CHAT, body);
    assert.deepEqual(await comparable(response), expected);
    tried.add(response.headers.get("x-tried").replace(/[\d.:]+/g, (address) => routeAt[address]));
  }
  return [...tried].sort();
}

const directly = async (body) => comparable(await post(cpu.url + CHAT, body));

test("both replicas get requests, and their answers have the same bits", async () => {
  assert.deepEqual([(await health(cpu)).info.route, (await health(gpu)).info.route], ["cpu", "gpu"]);
  for (const body of [ask("the cat"), SEEDED]) {
    const expected = await directly(body);
    assert.equal(expected.choices[0].logprobs.content.length, 8);
    assert.deepEqual(await routesTried(body, expected), ["cpu", "gpu"]);
  }
});

test("a chunk arrives while its stream goes on, and hanging up reaches the replica", { timeout: 30_000 }, async () => {
  const pending = async () => (await health(cpu)).pending + (await health(gpu)).pending;
  const reader = (await post(nginx.url + RAW, { ...HOG, stream: true })).body.getReader();
  assert.match(Buffer.from((await reader.read()).value).toString(), /^data: .*"index":0/);
  assert.equal(await pending(), 1);
  await reader.cancel();
  await until(async () => (await pending()) === 0);
});

test("a full replica is passed over, and the client gets 429 only while all are full", async () => {
  const expected = await directly(SEEDED);
  const hangUp = new AbortController();
  const fill = (replica) => {
    post(replica.url + RAW, HOG, { signal: hangUp.signal }).catch(() => {});
    return untilPending(replica, 1);
  };
  await fill(cpu);
  assert.deepEqual(await routesTried(SEEDED, expected), ["cpu, gpu", "gpu"]);
  await fill(gpu);
  await assertRefused(await post(nginx.url + CHAT, SEEDED), 429, "queue_full");
  hangUp.abort();
  for (const replica of [cpu, gpu]) await untilPending(replica, 0);
  assert.deepEqual(await routesTried(SEEDED, expected), ["cpu", "gpu"]);
});

test("a replica that is killed loses neither the request that it has, nor a later one", async () => {
  const expected = await directly(SEEDED);
  // Frozen, it accepts a request and never answers. One of two requests at once goes to it.
  process.kill(gpu.pid, "SIGSTOP");
  const both = [post(nginx.url + CHAT, SEEDED), post(nginx.url + CHAT, SEEDED)];
  await Promise.race(both);
  await gpu.stop();
  const responses = await Promise.all(both);
  assert.ok(responses.some(({ headers }) => headers.get("x-tried").includes(",")));
  for (const response of responses) assert.deepEqual(await comparable(response), expected);
  assert.deepEqual(await routesTried(SEEDED, expected), ["cpu", "gpu, cpu"]);
});

test("a stream whose replica is killed breaks, and cannot pass for a finished one", async () => {
  const response = await post(nginx.url + RAW, { ...HOG, stream: true });
  assert.equal(response.status, 200);
  await Promise.all([cpu.stop(), gpu.stop()]);
  await assert.rejects(response.text(), /terminated/);
});
