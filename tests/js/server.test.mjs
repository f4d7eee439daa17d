import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import OpenAI from "openai";
import { run, startSamebit } from "../../scripts/programs.mjs";
import { assertExercised, exerciseClient } from "./openai-client.mjs";
import {
  ask,
  assertRefused,
  assertTemperatureTable,
  CHAT,
  ENDLESS,
  events,
  pending,
  post,
  RAW,
  sendTo,
  TINY,
  until,
} from "./support.mjs";

let server;
before(async () => {
  server = await startSamebit([TINY, "--route", "cpu"]);
});
after(() => server.stop());

async function start(context, ...flags) {
  const started = await startSamebit([TINY, "--route", "cpu", ...flags]);
  context.after(() => started.stop());
  return started;
}

for (const path of [CHAT, RAW]) {
  test(`the temperature table holds on ${path}`, () => assertTemperatureTable(sendTo(server.url + path)));
}

test("the openai client works, its stream helper included", async () => {
  assertExercised(assert, await exerciseClient(OpenAI, { baseURL: `${server.url}/v1` }));
});

test("it listens on loopback, and streams data events that end in [DONE]", async () => {
  assert.equal(new URL(server.url).hostname, "127.0.0.1");
  const response = await post(server.url + CHAT, ask("hi", { stream: true }));
  assert.equal(response.headers.get("content-type"), "text/event-stream");
  const data = await events(response);
  assert.equal(data.pop(), "[DONE]");
  const chunks = data.map((text) => JSON.parse(text));
  assert.ok(
    chunks.every((chunk) => chunk.choices.length === 1 && !("usage" in chunk)) &&
      chunks.at(-1).timings.predicted_n === 8,
  );
  const logprobs = chunks.flatMap((chunk) => chunk.choices[0].logprobs?.content ?? []).map(({ logprob }) => logprob);
  assert.ok(logprobs.length === 8 && logprobs.every((logprob) => Math.fround(logprob) === logprob));
});

test("malformed bodies get 400, never 500", async () => {
  const good = JSON.stringify(
    ask("hi", { stop: ["x"], logit_bias: { 3: 1 }, stream_options: {}, chat_template_kwargs: {} }),
  );
  const broken = ["", "null", "[]", "7", '{"a":1e999}', "[".repeat(1e5), Uint8Array.of(255, 254, 123, 0), `${good}x`];
  for (let cut = 1; cut < good.length; cut += 7) broken.push(good.slice(0, cut));
  for (const body of broken) await assertRefused(await post(server.url + CHAT, body), 400, "invalid_request");

  const fields = [
    ...Object.keys(JSON.parse(good)),
    "top_k",
    "top_p",
    "min_p",
    "seed",
    "n",
    "top_logprobs",
    "repeat_penalty",
    "repeat_last_n",
    "stream",
  ];
  const oddities = [
    -1e300,
    -1,
    0.5,
    1e300,
    2 ** 53,
    "",
    "é",
    false,
    [],
    [null],
    [[[]]],
    {},
    { "": {} },
    [{ role: 1 }],
    [{ role: "user", content: [{}] }],
  ];
  for (const path of [CHAT, RAW]) {
    for (const [field, value] of fields.flatMap((field) => oddities.map((value) => [field, value]))) {
      const response = await post(server.url + path, { ...JSON.parse(good), temperature: 1, [field]: value });
      assert.ok([200, 400].includes(response.status), `${field}: ${await response.text()}`);
    }
  }
});

test("a body saved with a BOM and CRLF reads like a clean one", async () => {
  const saved = await post(server.url + CHAT, `\ufeff${JSON.stringify(ask("hi"), null, 2).replaceAll("\n", "\r\n")}`);
  assert.deepEqual((await saved.json()).choices, (await (await post(server.url + CHAT, ask("hi"))).json()).choices);
});

test("a body past the limit, a wrong route and a wrong method are named", async () => {
  const padded = (bytes) => JSON.stringify(ask("hi")).padEnd(bytes);
  assert.equal((await post(server.url + CHAT, padded(16 << 20))).status, 200);
  await assertRefused(await post(server.url + CHAT, padded((16 << 20) + 1)), 413, "body_too_large");
  await assertRefused(await fetch(`${server.url}/v2/chat`), 404, "unknown_route");
  await assertRefused(await fetch(server.url + CHAT), 405, "method_not_allowed");
});

test("no foreign origin is allowed by default", async () => {
  for (const method of ["OPTIONS", "POST"]) {
    const response = await fetch(server.url + CHAT, { method, headers: { origin: "http://page.test" } });
    assert.equal(response.headers.get("access-control-allow-origin"), null);
    await assertRefused(response, 403, "origin_not_allowed");
  }
});

test("an allowed origin gets CORS headers on preflights, errors and streams; the key guards all but /health", async (context) => {
  const { url } = await start(context, "--allow-origin", "http://page.test/", "--api-key", "secret");
  const [origin, wanted] = ["http://page.test", "authorization,x-stainless-novelty"];
  const preflight = await fetch(url + CHAT, {
    method: "OPTIONS",
    headers: { origin, "access-control-request-headers": wanted },
  });
  assert.equal(preflight.headers.get("access-control-allow-headers"), wanted);
  const send = (key, body) => post(url + CHAT, body, { headers: { origin, authorization: `Bearer ${key}` } });
  const responses = [
    preflight,
    await send("secre", ask("hi")),
    await send("secret", "{"),
    await send("secret", ask("hi", { stream: true })),
  ];
  const seen = responses.map((response) => [response.status, response.headers.get("access-control-allow-origin")]);
  assert.deepEqual(
    seen,
    [204, 401, 400, 200].map((status) => [status, origin]),
  );
  await assertRefused(await fetch(`${url}/v1/models`), 401, "invalid_api_key");
  await assertRefused(
    await fetch(`${url}/health`, { headers: { origin: "http://page.test.other.test" } }),
    403,
    "origin_not_allowed",
  );
  // The stream's headers come before its request has ended.
  await until(async () => (await pending({ url })) === 0);
  assert.deepEqual(await (await fetch(`${url}/health`)).json(), { status: "ok", pending: 0, info: null, stats: null });
});

test("a full queue gets 429, and a closed socket frees its place", async (context) => {
  const slow = await start(context, "--max-queue", "2", "--context-length", "30000");
  const hangUp = new AbortController();
  // Prefill alone, since a request that outruns its reader for a moment gives up its place for that moment.
  const long = { prompt: Array(20).fill(Array(29_000).fill(9)), max_tokens: 1, cache_prompt: false };
  const hog = async (stream) =>
    (await post(`${slow.url}/v1/completions`, { ...long, stream }, { signal: hangUp.signal })).text();
  const hogs = [hog(false)];
  await until(async () => (await pending(slow)) === 1);
  hogs.push(hog(true));
  await until(async () => (await pending(slow)) === 2);
  const refused = await post(slow.url + CHAT, ask("hi", { stream: true }));
  assert.equal(refused.headers.get("retry-after"), "1");
  await assertRefused(refused, 429, "queue_full");
  hangUp.abort();
  await Promise.allSettled(hogs);
  await until(async () => (await pending(slow)) === 0);
  assert.equal((await post(slow.url + CHAT, ask("hi"))).status, 200);
});

test("SIGTERM lets short requests finish, tells endless ones why, and exits with 0", async (context) => {
  const doomed = await start(context, "--context-length", "30000", "--max-sequences", "2");
  // It has to end within the server's 5 seconds of grace on a busy machine too.
  const short = await post(doomed.url + CHAT, ask("hi", { stream: true, max_tokens: 500 }));
  const endless = await post(doomed.url + CHAT, { ...ENDLESS, stream: true });
  const [status, finished, cut] = await Promise.all([doomed.stop("SIGTERM"), events(short), events(endless)]);
  assert.deepEqual([status, finished.at(-1), JSON.parse(cut.at(-1)).error.code], [0, "[DONE]", "disposed"]);
  assert.equal(await (await start(context)).stop("SIGTERM"), 0);
});

test("50 clients at once, half of them hanging up, leave no wrong answer and no growth in memory", async (context) => {
  const busy = await start(context);
  const requests = Array.from({ length: 50 }, (_, seed) =>
    ask("the cat ".repeat(1 + (seed % 7)), { temperature: 1, seed, max_tokens: 20 }),
  );
  const solo = [];
  for (const request of requests)
    solo.push((await (await post(server.url + CHAT, request)).json()).choices[0].logprobs.content);

  const client = async (request, index) => {
    const stream = index % 4 < 2;
    if (index % 2 === 1) {
      const hangUp = new AbortController();
      const reply = post(busy.url + CHAT, { ...ENDLESS, stream }, { signal: hangUp.signal }).then((response) =>
        response.text(),
      );
      await Promise.all([assert.rejects(reply, { name: "AbortError" }), sleep(index * 2).then(() => hangUp.abort())]);
      return;
    }
    const response = await post(busy.url + CHAT, { ...request, stream });
    const replies = stream
      ? (await events(response)).slice(0, -1).map((text) => JSON.parse(text))
      : [await response.json()];
    assert.deepEqual(
      replies.flatMap((reply) => reply.choices[0].logprobs?.content ?? []),
      solo[index],
    );
  };
  const residentAfter = async (rounds) => {
    for (let round = 0; round < rounds; round++) {
      await Promise.all(requests.map(client));
      await until(async () => (await pending(busy)) === 0);
    }
    return Number((await run("ps", ["-o", "rss=", "-p", String(busy.pid)])).stdout);
  };
  const [settled, later] = [await residentAfter(20), await residentAfter(60)];
  context.diagnostic(`resident KiB after 1,000 requests: ${settled}; after 4,000: ${later}`);
  assert.ok(settled > 0 && later - settled < 3000, `${settled} KiB grew to ${later}`);
});
