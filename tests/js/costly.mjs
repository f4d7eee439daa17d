// Requests that are made to cost far more than their size suggests, and a check of what one really costs.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { SAMEBIT } from "../../scripts/programs.mjs";
import { toolOf, underSchema } from "./schemas.mjs";
import { biasOf, CHAT, FULL, refusalOf } from "./support.mjs";

export const MODEL = "tests/fixtures/models/qwen2";
export const CONTEXT_LENGTH = 4096;
/** A debug build on a busy machine is only told from a hang. */
export const BOUND_MS = FULL && SAMEBIT.includes("/release/") ? 1000 : 15_000;
const BOUND_BYTES = 300e6;

const chat = (more) => ({ messages: [{ role: "user", content: "hi" }], seed: 1, max_tokens: 4, ...more });
const emptyMessages = (count) => chat({ messages: Array(count).fill({ role: "user", content: "" }) });
const enumTool = (count) =>
  chat({ tools: [toolOf("pick", { properties: { a: { enum: Array(count).fill({ a: 0 }) } } })] });
const PATTERNED = {
  type: "object",
  patternProperties: Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`^k${at}_`, {}])),
};
const NEVER_END = await biasOf(MODEL, { "<|im_end|>": -100, "<|endoftext|>": -100 });

/** A refusal must have this `status`. Without one, the request may be answered or get a 400. */
export const COSTLY = {
  "1,000 patternProperties": { status: 400, body: () => chat(underSchema(PATTERNED)) },
  "1,000 patternProperties in a tool that is not strict": { body: () => chat({ tools: [toolOf("pick", PATTERNED)] }) },
  "a caseless pattern of 300 wide classes": {
    status: 400,
    body: () => chat(underSchema({ type: "string", pattern: `(?i)${"[\\s\\S]".repeat(300)}` })),
  },
  "a regex of 340,000 classes": { status: 400, body: () => chat({ regex: "\\w".repeat(340_000) }) },
  "an ambiguous grammar": {
    status: 400,
    body: () => chat({ grammar: "start: s\ns: s s s | s s | /[a-z]/", max_tokens: 4000, logit_bias: NEVER_END }),
  },
  "an enum of 200,000 objects": { body: () => enumTool(200_000) },
  "an enum of 2 million objects": { status: 413, body: () => enumTool(2_000_000) },
  "16,384 empty messages": { body: () => emptyMessages(16_384) },
  "16,385 empty messages": { status: 400, says: /16,?384/, body: () => emptyMessages(16_385) },
  "500,000 empty messages": { status: 413, body: () => emptyMessages(500_000) },
  "2 million numbers in an unknown field": { status: 413, body: () => chat({ unknown: Array(2_000_000).fill(0) }) },
};

export async function assertOutcome(response, { status, says = /limit/ }) {
  if (status === undefined) {
    const text = await response.text();
    assert.ok([200, 400].includes(response.status), text);
    return;
  }
  const error = await refusalOf(response, status);
  assert.match(error.message, says);
  assert.equal(error.code === "body_too_large", status === 413, error.code);
}

/** The answer to an ordinary request with a grammar. */
export async function ordinaryAnswer(send) {
  const { choices, error } = await (await send(CHAT, chat({ regex: "[a-c]{3}" }))).json();
  assert.equal(error, undefined, error?.message);
  assert.match(choices[0].message.content, /^[a-c]{3}$/);
  return choices;
}

function memoryBytes(pid, field) {
  const [, kibibytes] = new RegExp(`^${field}:\\s*(\\d+) kB`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"));
  return kibibytes * 1024;
}

/** Holds `work` to the bound on memory in the fresh process `pid`, which must then answer as it did before. */
export async function assertHarmless(send, pid, work) {
  const before = await ordinaryAnswer(send);
  const resident = memoryBytes(pid, "VmRSS");
  await work();
  const growth = memoryBytes(pid, "VmHWM") - resident;
  assert.ok(growth < BOUND_BYTES, `the peak was ${growth} bytes higher`);
  assert.deepEqual(await ordinaryAnswer(send), before);
}

/** Sends a row of `COSTLY` in each of its forms, as an object or as text. */
export function assertCheap(send, pid, row, bodies) {
  return assertHarmless(send, pid, async () => {
    for (const body of bodies) {
      const start = performance.now();
      await assertOutcome(await send(CHAT, body), row);
      const elapsed = performance.now() - start;
      assert.ok(elapsed < BOUND_MS, `it took ${elapsed.toFixed(0)} ms`);
    }
  });
}
