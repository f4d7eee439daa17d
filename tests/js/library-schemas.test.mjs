// Schemas as zod and Pydantic emit them. Random weights wander further through a grammar than a real model does.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { OPENERS } from "./in-node.mjs";
import { generated } from "./routes.mjs";
import { judge, named, toolOf, underSchema } from "./schemas.mjs";
import { biasOf, CHAT, FULL, refusalOf, textOf } from "./support.mjs";

const MODEL = generated("qwen2").path;
const LIBRARIES = JSON.parse(await readFile("tests/fixtures/library-schemas.json"));
const KINDS = Object.entries(LIBRARIES).flatMap(([library, schemas]) =>
  Object.entries(schemas).map(([kind, schema]) => ({ kind: `${library} ${kind}`, schema })),
);
const ASK = { messages: [{ role: "user", content: "the cat" }], seed: 1 };
// Without a pull towards what closes a value, and away from white space (Ġ, Ċ and ĉ), few replies would end.
const TO_THE_END = await biasOf(MODEL, { '"': 6, "}": 4, "]": 4, "@": 3, ".": 2, Ġ: -100, Ċ: -100, ĉ: -100 });

test("there are at least 25 kinds of zod's and 15 of Pydantic's", () => {
  assert.ok(Object.keys(LIBRARIES.zod).length >= 25 && Object.keys(LIBRARIES.pydantic).length >= 15);
});

for (const [name, open] of Object.entries(OPENERS)) {
  test(`every kind is accepted as a tool by ${name}`, async (context) => {
    const send = await open(context, MODEL);
    const refusals = [];
    for (const { kind, schema } of KINDS) {
      const body = { ...ASK, tools: [toolOf("record", schema)], ...named("record"), max_tokens: 2 };
      const { error } = await (await send(CHAT, body)).json();
      if (error) refusals.push(`${kind}: ${error.message}`);
    }
    assert.deepEqual(refusals, []);
  });

  test(`nine kinds in ten are enforced as response_format by ${name}, and the rest are refused`, async (context) => {
    const send = await open(context, MODEL);
    const sampling = { logit_bias: TO_THE_END, n: FULL ? 16 : 2, max_tokens: FULL ? 300 : 64 };
    const refused = [];
    const unfinished = [];
    const faults = [];
    for (const { kind, schema } of KINDS) {
      const response = await send(CHAT, { ...ASK, ...sampling, ...underSchema(schema, {}) });
      if (!response.ok) {
        const error = await refusalOf(response);
        assert.equal(error.code, "unsupported_parameter", `${kind}: ${error.message}`);
        refused.push(kind);
        continue;
      }
      const finished = (await response.json()).choices.filter((choice) => choice.finish_reason === "stop");
      if (finished.length === 0) unfinished.push(kind);
      for (const fault of finished.map(textOf).map(judge(schema))) if (fault) faults.push(`${kind}: ${fault}`);
    }
    context.diagnostic(
      `of ${KINDS.length} kinds, refused: ${refused.join(", ")}; unfinished: ${unfinished.join(", ")}`,
    );
    assert.deepEqual(faults, []);
    assert.ok(refused.length <= KINDS.length / 10, refused.join(", "));
    assert.ok(refused.includes("pydantic Path") && refused.includes("pydantic set"), refused.join(", "));
    assert.ok(unfinished.length <= KINDS.length / 3, "ajv has seen a reply for most kinds");
  });
}
