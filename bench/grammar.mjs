// Decode under a JSON schema against plain decode, on Chromium's CPU route.

import { interleave, spread } from "./report.mjs";
import { MODELS } from "./settings.mjs";
import { describe, withProfile } from "./tabs.mjs";

/** @typedef {import("./tabs.mjs").Tab} Tab */

const PERSON = {
  type: "object",
  properties: {
    name: { type: "string", maxLength: 20 },
    age: { type: "integer", minimum: 0, maximum: 120 },
    role: { enum: ["cook", "pilot", "teacher"] },
    born: { type: "string", format: "date" },
  },
  required: ["name", "age", "role", "born"],
  additionalProperties: false,
};

/** In records the mask is narrow and changes at every token; in prose it allows most of the vocabulary. */
const TASKS = [
  { title: "records", content: "List some people as JSON, each with a name, age, role and birthday.", items: PERSON },
  { title: "prose", content: "Tell a story about a fox, as a JSON list of sentences.", items: { type: "string" } },
];

/**
 * By the page's clock, less a request for the first token alone, which holds the compiling of the schema.
 * @param {Tab} tab
 * @param {object} body
 * @param {number} steps
 */
async function decode(tab, body, steps) {
  const first = await tab("request", { ...body, max_tokens: 1 });
  const { ms, generated, text } = await tab("request", { ...body, max_tokens: 1 + steps });
  if (generated !== 1 + steps) throw new Error(`${generated} tokens were generated, instead of ${1 + steps}: ${text}`);
  return { rate: (1000 * steps) / (ms - first.ms), firstMs: first.ms, text };
}

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {(typeof TASKS)[number]} task
 * @param {Tab} tab
 */
async function measure({ tokens, repeats }, { title, content, items }, tab) {
  const [messages, steps] = [[{ role: "user", content }], 4 * tokens];
  // An item takes more than a token, so the list cannot end before the limit.
  const schema = { type: "array", items, minItems: steps };
  const held = { messages, response_format: { type: "json_schema", json_schema: { name: title, schema } } };
  const plain = { messages, ignore_eos: true };
  // This also loads the grammar engine, and leaves the prompt in the cache.
  const { text } = await decode(tab, held, steps);
  if (!/^\s*\[\s*[{"]/.test(text)) throw new Error(`the schema for ${title} was not followed: ${text}`);
  const samples = await interleave(repeats ?? 5, [held, plain], (body) => decode(tab, body, steps));
  return {
    labels: [title, String(steps)],
    ours: samples(held).map(({ rate }) => rate),
    other: samples(plain).map(({ rate }) => rate),
    extra: [held, plain].map((body) => spread(samples(body).map(({ firstMs }) => firstMs))),
    target: { atLeast: 0.85 },
  };
}

/**
 * @param {import("./settings.mjs").Settings} settings
 * @param {import("./report.mjs").Report} report
 */
export async function grammar(settings, report) {
  report.section(`Decode under a schema in Chromium, ${MODELS.q4_0.title}`);
  /** @type {import("./report.mjs").Comparison[]} */
  const rows = [];
  await withProfile(settings, await MODELS.q4_0.file(), async ({ run, stored }) => {
    for (const threads of settings.threads) {
      await run(async ({ newTab }) => {
        const [tab, contextLength] = [await newTab(), 512 + 4 * settings.tokens];
        const info = await tab("open", "samebit", stored, { route: "cpu", threads, contextLength });
        report.note(`${describe("samebit", threads, info)}.`);
        for (const task of TASKS) {
          const row = await measure(settings, task, tab);
          rows.push({ ...row, labels: [String(threads), ...row.labels] });
        }
      });
    }
  });
  const heads = ["threads", "task", "steps", "schema, tokens/s", "plain", "first token, ms", "plain"];
  report.compare(heads, rows);
}
