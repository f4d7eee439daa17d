import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";
import OpenAI from "openai";
import { freePort, startSamebit } from "../../scripts/programs.mjs";
import { serve } from "../../scripts/site.mjs";
import { assertExercised, exerciseClient } from "./openai-client.mjs";
import {
  ask,
  assertRefused,
  assertTemperatureTable,
  CHAT,
  events,
  GREEDY_ROWS,
  post,
  RAW,
  REFUSED_ROWS,
  SAMPLED_ROWS,
  sendTo,
  TINY,
  until,
} from "./support.mjs";

const SSE = { "content-type": "text/event-stream" };
let behave;
let upstream;
let proxy;

async function mock(request, response, path) {
  await behave(response, { path, body: await text(request), headers: request.headers });
  return true;
}
const echo = (response, seen) => response.end(JSON.stringify(seen));

before(async () => {
  upstream = await serve([mock]);
  proxy = await startSamebit(["--upstream", upstream.url]);
});
after(() => Promise.all([proxy.stop(), upstream.close()]));

for (const path of [CHAT, RAW]) {
  test(`${path} goes upstream normalised and otherwise unchanged`, async () => {
    behave = echo;
    const forwarded = async (body) => (await post(proxy.url + path, body)).json();
    const foreign = { tools: [{ z: 1, a: 0.1 }], temperature: undefined, novel: "é" };
    for (const [row, top_k] of GREEDY_ROWS) {
      const { body, path: reached } = await forwarded({ ...foreign, ...row });
      assert.deepEqual([reached, body], [path, JSON.stringify({ ...foreign, ...row, top_k })]);
    }
    for (const row of SAMPLED_ROWS) {
      const sent = JSON.stringify({ ...foreign, ...row }, null, 1);
      assert.equal((await forwarded(sent)).body, sent);
    }
    for (const row of REFUSED_ROWS)
      await assertRefused(await post(proxy.url + path, row), 400, "invalid_request", "temperature");
  });
}

test("in front of a real server, the table holds and the openai client works", async (context) => {
  const real = await startSamebit([TINY, "--route", "cpu"]);
  const front = await startSamebit(["--upstream", `${real.url}/v1/`]);
  context.after(() => Promise.all([real.stop(), front.stop()]));
  for (const path of [CHAT, RAW]) await assertTemperatureTable(sendTo(front.url + path));
  assertExercised(assert, await exerciseClient(OpenAI, { baseURL: `${front.url}/v1` }));
});

test("the upstream's status and headers come back, but not its CORS policy", async () => {
  behave = (response) =>
    response.writeHead(418, { "x-request-id": "7", "access-control-allow-origin": "*" }).end("tea");
  const response = await post(proxy.url + CHAT, {});
  const headers = ["x-request-id", "access-control-allow-origin"].map((name) => response.headers.get(name));
  assert.deepEqual([response.status, ...headers, await response.text()], [418, "7", null, "tea"]);
});

test("the proxy's own key stays with it", async (context) => {
  behave = echo;
  const keyAtUpstream = async ({ url }) =>
    (await (await post(url + CHAT, {}, { headers: { authorization: "Bearer own" } })).json()).headers.authorization;
  assert.equal(await keyAtUpstream(proxy), "Bearer own");
  for (const [flags, expected] of [
    [[], undefined],
    [["--upstream-api-key", "theirs"], "Bearer theirs"],
  ]) {
    const guarded = await startSamebit(["--upstream", upstream.url, "--api-key", "own", ...flags]);
    context.after(() => guarded.stop());
    assert.equal(await keyAtUpstream(guarded), expected);
  }
});

test("events pass as they come, and hanging up reaches the upstream", async () => {
  let closed = false;
  behave = (response) => {
    response.on("close", () => {
      closed = true;
    });
    response.writeHead(200, SSE).write("data: 1\n\n");
  };
  const reader = (await post(proxy.url + CHAT, {})).body.getReader();
  assert.equal(new TextDecoder().decode((await reader.read()).value), "data: 1\n\n");
  await reader.cancel();
  await until(() => closed);
});

test("an upstream that dies gives an error that clients see", async () => {
  for (const die of ["destroy", "end"]) {
    behave = (response) => response.writeHead(200, SSE).write('data: {"n":1}\n\ndata: {"cut', () => response[die]());
    const [first, last, ...rest] = await events(await post(proxy.url + CHAT, {}));
    assert.deepEqual([first, JSON.parse(last).error.code, rest], ['{"n":1}', "upstream_failed", []]);
  }
  behave = (response) => response.writeHead(200, { "content-length": 99 }).write("{", () => response.destroy());
  await assertRefused(await post(proxy.url + CHAT, {}), 502, "upstream_failed");
});

test("an upstream that is down gives 502, and the next request works once it is back", async (context) => {
  behave = echo;
  const port = await freePort();
  const front = await startSamebit(["--upstream", `http://127.0.0.1:${port}`]);
  context.after(() => front.stop());
  for (let round = 0; round < 2; round++) {
    await assertRefused(await post(front.url + RAW, ask("hi")), 502, "upstream_failed");
    const revived = await serve([mock], Number(port));
    assert.equal((await (await post(front.url + RAW, ask("hi"))).json()).path, RAW);
    revived.close();
  }
});
