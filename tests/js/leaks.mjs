// Measures what an engine holds, and what it leaves behind.

import assert from "node:assert/strict";
import { MIB } from "./model-files.mjs";
import { tally } from "./stage.mjs";
import { ask, until } from "./support.mjs";

const kib = (bytes) => `${Math.round(bytes / 1024)} KiB`;

/** Bytes in use by JS after a collection, in the page and in its one worker, if it has one. */
async function jsHeaps({ profile, page }) {
  const session = await profile.newCDPSession(page);
  const used = async (send) => {
    await send("HeapProfiler.collectGarbage");
    return (await send("Runtime.getHeapUsage")).usedSize;
  };
  const heaps = { page: await used((method) => session.send(method)) };
  if (page.workers().length > 0) {
    // Playwright lends no session for a worker, so its messages go through the page's.
    const attached = new Promise((resolve) => session.once("Target.attachedToTarget", resolve));
    await session.send("Target.setAutoAttach", { autoAttach: true, waitForDebuggerOnStart: false, flatten: false });
    const { sessionId } = await attached;
    // The worker's events arrive among its replies, and have no id.
    const replies = [];
    session.on("Target.receivedMessageFromTarget", ({ message }) => replies.push(JSON.parse(message)));
    let lastId = 0;
    heaps.worker = await used(async (method) => {
      const id = ++lastId;
      const reply = () => replies.find((reply) => reply.id === id);
      await session.send("Target.sendMessageToTarget", { sessionId, message: JSON.stringify({ id, method }) });
      await until(reply);
      return reply().result;
    });
  }
  await session.detach();
  return heaps;
}

/** The workers have ended, and had destroyed their devices before that. */
export async function assertReleased(stage, workers) {
  await stage.untilNoWorkers();
  await until(async () => {
    const tallies = await stage.tallies();
    return tallies.length === workers && tallies.every(({ devices, buffers }) => devices + buffers === 0);
  });
  await until(() => stage.page.evaluate(async () => (await navigator.locks.query()).held.length === 0));
}

export async function assertRoundsLeaveNothing(context, stage, rounds, expected) {
  const heaps = [];
  for (let round = 1; round <= rounds; round++) {
    await stage.assertLoads("/models/tiny/", expected, { route: "gpu" });
    await assertReleased(stage, round);
    if (round === 1 || round === rounds) heaps.push((await jsHeaps(stage)).page);
  }
  const tallies = await stage.tallies();
  assert.ok(tallies.every(({ devicesMade, buffersMade }) => devicesMade === 1 && buffersMade > 20));
  context.diagnostic(
    `each round made ${tallies.at(-1).buffersMade} buffers and left none; the page's heap went from ${kib(heaps[0])} to ${kib(heaps[1])}`,
  );
  assert.ok(heaps[1] - heaps[0] < MIB / 2);
}

export async function assertRequestsLeaveNothing(context, stage, route, requests) {
  const worker = await stage.open("/models/tiny/", { route });
  const measureAfter = async (count) => {
    await stage.page.evaluate(
      async ([count, request]) => {
        const { completions } = engine;
        const ways = [
          (body) => completions.create(body),
          (body) => completions.create({ ...body, temperature: 1 }),
          (body) => streamed(engine, body),
          async (body) => {
            for await (const _ of await completions.create({ ...body, max_tokens: 2, stream: true })) break;
          },
          (body) =>
            engine
              .fetch("/v1/completions", { method: "POST", body: JSON.stringify(body) })
              .then((reply) => reply.json()),
        ];
        for (let seed = 0; seed < count; seed++)
          await ways[seed % ways.length]({ ...request, prompt: [9, 10 + (seed % 300)], seed });
      },
      [count, ask("a", { max_tokens: 1 })],
    );
    return { ...(await tally(worker)), ...(await jsHeaps(stage)) };
  };
  // The first requests fill the KV cache with their prompts.
  const [before, after] = [await measureAfter(40), await measureAfter(requests)];
  const change = (name) => `${kib(before[name])} to ${kib(after[name])}`;
  context.diagnostic(
    `buffers ${before.buffers} to ${after.buffers}; wasm ${change("heap")}; JS in the worker ${change("worker")}, in the page ${change("page")}`,
  );
  assert.deepEqual([after.buffers, after.devices, stage.page.workers().length], [before.buffers, before.devices, 1]);
  assert.equal(before.buffers > 0, route === "gpu");
  assert.ok(after.heap - before.heap <= 1 << 16);
  // Compiled code counts too, and takes a while to settle.
  assert.ok(after.worker - before.worker < MIB / 2 && after.page - before.page < MIB / 2);
}
