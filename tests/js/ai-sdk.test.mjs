// Vercel's AI SDK, with `engine.fetch` behind its OpenAI-compatible provider.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { APICallError, generateText, NoObjectGeneratedError, Output, streamText } from "ai";
import { load } from "samebit";
import { z } from "zod";
import { ENDLESS, TINY, tokenId, until } from "./support.mjs";

const prompt = "the cat";
const PET = z.object({
  name: z.string().max(8),
  kind: z.enum(["cat", "dog"]),
  age: z.int().min(1).max(30),
  tricks: z.array(z.boolean()).min(2).max(3),
});

const modelOf = ({ fetch }, settings) =>
  createOpenAICompatible({
    name: "samebit",
    baseURL: "http://samebit.invalid/v1",
    fetch,
    includeUsage: true,
    supportsStructuredOutputs: true,
    ...settings,
  })("local");

let engine;
let model;
before(async () => {
  engine = await load(TINY);
  model = modelOf(engine);
});
after(() => engine.dispose());

const ownReply = (fields) =>
  engine.chat.completions.create({ messages: [{ role: "user", content: prompt }], ...fields });
const endless = { prompt, providerOptions: { samebit: { n: ENDLESS.n, ignore_eos: true } } };

async function collect(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

test("streamed text, its usage and its finish reason are the engine's own", async () => {
  const endOfTurn = await tokenId(TINY, "<|im_end|>");
  for (const [bias, finish] of [
    [-100, "length"],
    [4, "stop"],
  ]) {
    // The SDK drops its own `topK`, and passes on what is under the provider's name.
    const samebit = { top_k: 20, logit_bias: { [endOfTurn]: bias } };
    const { choices, usage } = await ownReply({ ...samebit, seed: 3, max_tokens: 60 });
    const result = streamText({ model, prompt, seed: 3, maxOutputTokens: 60, providerOptions: { samebit } });
    const pieces = await collect(result.textStream);
    assert.ok(pieces.length > 1);
    assert.equal(pieces.join(""), choices[0].message.content);
    assert.deepEqual([await result.finishReason, choices[0].finish_reason], [finish, finish]);
    const { inputTokens, outputTokens } = await result.usage;
    assert.deepEqual([inputTokens, outputTokens], [usage.prompt_tokens, usage.completion_tokens]);
    assert.deepEqual(await result.warnings, []);
  }
});

test("an object follows its zod schema, and grows to the same one when streamed", async () => {
  const call = { model, prompt, seed: 1, output: Output.object({ schema: PET }) };
  const { output, text } = await generateText(call);
  assert.deepEqual(PET.strict().parse(JSON.parse(text)), output);
  const partials = await collect(streamText(call).partialOutputStream);
  assert.ok(partials.length > 4);
  assert.deepEqual(partials.at(-1), output);
});

test("without supportsStructuredOutputs, the SDK keeps the schema to itself", async (context) => {
  context.mock.method(console, "warn", () => {});
  const call = { prompt, seed: 1, maxOutputTokens: 100, output: Output.object({ schema: PET }) };
  const unaware = modelOf(engine, { supportsStructuredOutputs: undefined });
  const { choices } = await ownReply({ seed: 1, max_tokens: 100, response_format: { type: "json_object" } });
  await assert.rejects(
    streamText({ ...call, model: unaware }).output,
    (error) => NoObjectGeneratedError.isInstance(error) && error.text === choices[0].message.content,
  );
});

test("an abort ends a request, streamed or not, and frees its place", { timeout: 60_000 }, async (context) => {
  const single = await load(TINY, { maxQueue: 1, contextLength: 30_000 });
  context.after(() => single.dispose());
  const call = { model: modelOf(single), maxRetries: 0 };
  // The step that is running ends first.
  const untilFree = () =>
    until(() =>
      generateText({ ...call, prompt, maxOutputTokens: 1 }).catch((error) => assert.equal(error.statusCode, 429)),
    );

  await assert.rejects(generateText({ ...call, ...endless, abortSignal: AbortSignal.timeout(200) }), {
    name: "TimeoutError",
  });
  await untilFree();

  const controller = new AbortController();
  const types = [];
  for await (const { type } of streamText({ ...call, ...endless, abortSignal: controller.signal }).fullStream) {
    types.push(type);
    if (type === "text-delta") controller.abort();
  }
  assert.ok(types.includes("text-delta") && types.at(-1) === "abort", String(types));
  await untilFree();
});

test("a refusal reaches the caller with its status, code and message", async () => {
  const content = "the cat ".repeat(600);
  const { status, code, message } = await ownReply({ messages: [{ role: "user", content }] }).catch((error) => error);
  assert.equal(code, "context_length_exceeded");
  const errors = [await generateText({ model, prompt: content }).catch((error) => error)];
  await streamText({ model, prompt: content, onError: ({ error }) => void errors.push(error) }).consumeStream();
  assert.deepEqual(
    errors.map((error) => [APICallError.isInstance(error), error.statusCode, error.data.error.code, error.message]),
    Array(2).fill([true, status, code, message]),
  );
});

test("an engine that ends in mid-stream gives an error, not a finished answer", async () => {
  const doomed = await load(TINY);
  const errors = [];
  const result = streamText({ model: modelOf(doomed), ...endless, onError: ({ error }) => void errors.push(error) });
  for await (const _ of result.textStream) await doomed.dispose();
  assert.equal(await result.finishReason, "error");
  assert.match(errors[0].message ?? errors[0], /disposed/);
});
