// What a request may cost in time and memory, and what a client may hold. It needs Linux, for /proc and prlimit.

import assert from "node:assert/strict";
import { connect } from "node:net";
import { test } from "node:test";
import { run } from "../../scripts/programs.mjs";
import {
  assertCheap,
  assertHarmless,
  assertOutcome,
  BOUND_MS,
  CONTEXT_LENGTH,
  COSTLY,
  MODEL,
  ordinaryAnswer,
} from "./costly.mjs";
import { OPENERS } from "./in-node.mjs";
import { serveModel } from "./routes.mjs";
import { ask, assertRefused, CHAT, ENDLESS, pending, post, until } from "./support.mjs";

/** A request that never ends fails its own test, long before the runner's limit. */
const UNLESS_HUNG = { timeout: 180_000 };

/** A server with 600 MB of data and 256 descriptors. */
async function serveCapped(context, flags = [], contextLength = CONTEXT_LENGTH) {
  const server = await serveModel(context, { path: MODEL }, "--context-length", String(contextLength), ...flags);
  const { status, stderr } = await run("prlimit", [`--pid=${server.pid}`, "--data=600000000", "--nofile=256"]);
  assert.equal(status, 0, stderr);
  return { ...server, send: (path, body, init) => post(server.url + path, body, init) };
}

for (const [name, row] of Object.entries(COSTLY)) {
  test(`${name}: the server is done with it soon, and goes on`, UNLESS_HUNG, async (context) => {
    const { send, pid } = await serveCapped(context);
    await assertCheap(send, pid, row, [JSON.stringify(row.body())]);
  });

  test(`${name}: the JS API is done with it soon, and goes on`, async () => {
    // Node's own heaps, stacks and code count as data, so its cap is higher.
    const capped = ["--data=2000000000", "--cpu=120", process.execPath, "tests/js/cost-probe.mjs", name];
    const { status, stderr } = await run("prlimit", capped);
    assert.equal(status, 0, stderr);
  });
}

for (const [name, open] of Object.entries(OPENERS)) {
  test(
    `while four clients send costly requests without pause, ${name} answers a fifth`,
    UNLESS_HUNG,
    async (context) => {
      const send = await open(context, MODEL, { contextLength: CONTEXT_LENGTH });
      const expected = await ordinaryAnswer(send);
      const rows = Object.values(COSTLY).map((row) => ({ ...row, text: JSON.stringify(row.body()) }));
      let sent = 0;
      let served = 0;
      const isOver = () => context.signal.aborted || (sent >= rows.length + 4 && served >= 3);
      const pester = async () => {
        while (!isOver()) {
          const row = rows[sent++ % rows.length];
          await assertOutcome(await send(CHAT, row.text), row);
        }
      };
      const behave = async () => {
        while (!isOver()) {
          const start = performance.now();
          assert.deepEqual(await ordinaryAnswer(send), expected);
          assert.ok(performance.now() - start < 5 * BOUND_MS, "it waits for no more than the four before it");
          served++;
        }
      };
      await Promise.all([pester(), pester(), pester(), pester(), behave()]);
    },
  );
}

test("a body may hold 250,000 objects, lists and strings and 1,250,000 values, and no more", async (context) => {
  // The rest of the body is two objects, two lists, two strings and a number.
  const padded = (count, item) => ({
    messages: [{ role: "user", content: "hi" }],
    max_tokens: 1,
    unknown: Array(count).fill(item),
  });
  for (const open of Object.values(OPENERS)) {
    const send = await open(context, MODEL);
    for (const [most, item] of [
      [250_000 - 6, ""],
      [1_250_000 - 7, 0],
    ]) {
      assert.equal((await send(CHAT, padded(most, item))).status, 200);
      await assertRefused(await send(CHAT, padded(most + 1, item)), 413, "body_too_large");
    }
  }
});

/** A connection that drops what it is sent. The server may reset it. */
function openSocket(context, { url }) {
  const { hostname, port } = new URL(url);
  const socket = connect(Number(port), hostname);
  context.after(() => socket.destroy());
  return socket.on("error", () => {}).resume();
}

const headFor = (length) => `POST ${CHAT} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: ${length}\r\n\r\n`;

test("a body holds a place in the queue while it arrives, and frees it by hanging up", UNLESS_HUNG, async (context) => {
  const server = await serveCapped(context, ["--max-queue", "1"]);
  const body = Buffer.from(
    JSON.stringify(ask("hi", { prompt: null, messages: [{ role: "user", content: "a ".repeat(8e6) }] })),
  );
  const sendAndHangUp = () =>
    new Promise((resolve) => {
      const socket = openSocket(context, server).once("close", resolve);
      socket.once("data", () => socket.destroy());
      socket.write(headFor(body.length));
      socket.write(body, () => socket.destroy());
    });
  const untilPending = (count) => until(async () => (await pending(server)) === count);

  await assertHarmless(server.send, server.pid, async () => {
    await untilPending(0);
    const stalled = openSocket(context, server);
    stalled.write(`${headFor(body.length)}{`);
    await untilPending(1);
    await assertRefused(await server.send(CHAT, ask("hi")), 429, "queue_full");
    stalled.destroy();
    await untilPending(0);

    await Promise.all(Array.from({ length: 40 }, sendAndHangUp));
    // A body that is still in the kernel's buffers may take the place once more.
    await until(async () => (await server.send(CHAT, ask("hi"))).status === 200);
    await untilPending(0);
  });
});

test(
  "connections that send nothing or stall are closed, but not one that waits for its answer",
  UNLESS_HUNG,
  async (context) => {
    const server = await serveCapped(context, ["--idle-timeout", "1"], 30_000);
    const sockets = Array.from({ length: 262 }, () => openSocket(context, server));
    sockets[0].write("POST /v1/");
    sockets[1].write(`${headFor(100)}{`);
    await until(() => sockets.every((socket) => socket.closed));
    await ordinaryAnswer(server.send);

    await assert.rejects(server.send(CHAT, ENDLESS, { signal: AbortSignal.timeout(3000) }), { name: "TimeoutError" });
    await until(async () => (await pending(server)) === 0);
  },
);
