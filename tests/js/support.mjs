import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const TINY = "tests/fixtures/models/tiny";
export const [CHAT, RAW] = ["/v1/chat/completions", "/v1/completions"];
/** Set by `make test-full`, under which tests take more rounds, seeds and real models. */
export const FULL = Boolean(process.env.SAMEBIT_FULL);
/** Rows of a table of cases that only `make test-full` takes. */
export const inFull = (...rows) => (FULL ? rows : []);

/**
 * For a test that needs a GPU and not all of its kernels, which a software adapter takes 20 seconds to compile. Where
 * that passes for hardware, timing the kernels' variants would take a minute more.
 */
export const FEW_KERNELS = { maxSequences: 1, sampler: "cpu", kernels: "dot=packed,tile=32,row=8" };
export const LEAN_GPU = { route: "gpu", ...FEW_KERNELS };

/** An empty folder that lasts until the process ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "samebit-"));
  process.once("exit", () => rmSync(folder, { recursive: true }));
  return folder;
}

/** A short greedy request with logprobs, valid on both endpoints. */
export function ask(text, more = {}) {
  const messages = [{ role: "user", content: text }];
  return {
    model: "any",
    messages,
    prompt: text,
    temperature: 0,
    max_tokens: 8,
    ignore_eos: true,
    logprobs: true,
    ...more,
  };
}

/** Would run for hours. */
export const ENDLESS = ask("a hat", { n: 128, max_tokens: null, logprobs: false });

/** `token` is spelt as in the folder's tokenizer.json. */
export async function tokenId(folder, token) {
  const { model, added_tokens } = JSON.parse(await readFile(`${folder}/tokenizer.json`));
  return model.vocab[token] ?? added_tokens.find(({ content }) => content === token).id;
}

/** A `logit_bias`, from a map of tokens as `tokenId` spells them. */
export async function biasOf(folder, biases) {
  const entries = Object.entries(biases).map(async ([token, bias]) => [await tokenId(folder, token), bias]);
  return Object.fromEntries(await Promise.all(entries));
}

export function post(url, body, init = {}) {
  return fetch(url, {
    method: "POST",
    body: typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body),
    ...init,
  });
}

/** Unlike Node's fetch, this waits for as long as a software GPU takes. */
export async function postSlowly(url, body) {
  const [response] = await once(request(url, { method: "POST" }).end(JSON.stringify(body)), "response");
  return json(response);
}

export const textOf = (choice) => choice.message?.content ?? choice.text;

export async function assertRefused(response, status, code, param) {
  const { error } = await response.json();
  assert.deepEqual([response.status, error.code], [status, code], error.message);
  assert.ok(typeof error.type === "string" && error.message.length > 10);
  if (param) assert.ok(error.param === param && error.message.includes(param), error.message);
}

/** The error of a refusal, whose message must speak of the request and not of the grammar engine's insides. */
export async function refusalOf(response, status = 400) {
  const { error } = await response.json();
  assert.equal(response.status, status, error?.message);
  assert.doesNotMatch(error.message, /llguidance|x-guidance|lenient|backtrace/i);
  return error;
}

/** How many requests hold a place in a server's queue. */
export const pending = async ({ url }) => (await (await fetch(`${url}/health`)).json()).pending;

/** The `data` of each event. */
export async function events(response) {
  const blocks = (await response.text()).split("\n\n");
  assert.equal(blocks.pop(), "", "every event is closed by a blank line");
  return blocks.filter((block) => !block.startsWith(":")).map((block) => /^data: (.*)$/.exec(block)[1]);
}

export async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 6000, `gave up waiting for ${condition}`);
    await sleep(10);
  }
}

/** The temperature-0 table: a request's fields, and the `top_k` that normalising leaves. */
export const GREEDY_ROWS = [
  [{ temperature: 0 }, 1],
  [{ temperature: -1, top_k: null }, 1],
  ...[0, 1, 5, 40].map((top_k) => [{ temperature: 0, top_k }, top_k]),
];
export const SAMPLED_ROWS = [
  { temperature: 0.7 },
  { temperature: 0.7, top_k: 5 },
  { temperature: undefined },
  { temperature: null },
];
export const REFUSED_ROWS = ["0", true, []].map((temperature) => ({ temperature }));

/** Holds any way of sending a request to the table. `send` returns the reply, or `{ status, param }`. */
export async function assertTemperatureTable(send) {
  const tokens = async (row) =>
    (await send(ask("the cat", { seed: 1, top_logprobs: 1, top_p: 0.95, ...row }))).choices[0].logprobs.content;
  const greedy = await tokens({});
  assert.ok(greedy.length === 8 && greedy.every((token) => token.id === token.top_logprobs[0].id));
  for (const [row] of GREEDY_ROWS) assert.deepEqual(await tokens(row), greedy, JSON.stringify(row));
  for (const row of SAMPLED_ROWS) {
    assert.notDeepEqual(await tokens(row), greedy, JSON.stringify(row));
    assert.deepEqual(await tokens(row), await tokens({ ...row, temperature: row.temperature ?? 1 }));
  }
  for (const row of REFUSED_ROWS)
    assert.deepEqual(await send(ask("the cat", row)), { status: 400, param: "temperature" });
}

/** A `send` for `assertTemperatureTable` that goes over HTTP. */
export const sendTo = (url) => async (body) => {
  const response = await post(url, body);
  const reply = await response.json();
  return response.ok ? reply : { status: response.status, param: reply.error.param };
};
