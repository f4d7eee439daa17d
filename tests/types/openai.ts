// The `openai` package's values go into our calls, and our replies into its types. This is compiled, and never run.

import type OpenAI from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { type ChatMessage, type ChatParams, load } from "samebit";
import { z } from "zod";

declare const messages: OpenAI.ChatCompletionMessageParam[];
declare const tools: OpenAI.ChatCompletionTool[];
declare const tool_choice: OpenAI.ChatCompletionToolChoiceOption;
declare const whole: OpenAI.ChatCompletionCreateParamsNonStreaming;
declare const streamed: OpenAI.ChatCompletionCreateParamsStreaming;
declare const either: OpenAI.ChatCompletionCreateParams;
declare const raw: OpenAI.CompletionCreateParamsNonStreaming;
declare const rawStreamed: OpenAI.CompletionCreateParamsStreaming;
declare const embedding: OpenAI.EmbeddingCreateParams;
declare const theirMessage: OpenAI.ChatCompletionMessage;
declare const ours: ChatParams & { stream: false };

await using engine = await load("a/b", { defaults: { truncate: true, temperature: 0 } });
const { completions } = engine.chat;
const schema = z.object({ city: z.string() });

await completions.create({ messages, tools, tool_choice });
await completions.create({ messages: [theirMessage, { role: "user", content: "Hi" }] });
await completions.create({ messages, response_format: zodResponseFormat(schema, "place") });
await completions.create({ messages, tools: [zodFunction({ name: "look_up", parameters: schema })] });
await completions.create(either);
await engine.completions.create(rawStreamed);
(await engine.chat.count(either)) satisfies number;
(await engine.chat.render(either)) satisfies string;

const reply = (await completions.create(whole)) satisfies OpenAI.ChatCompletion;
const called = (await completions.create({ messages, tools })) satisfies OpenAI.ChatCompletion;
(await completions.create(streamed)) satisfies AsyncIterable<OpenAI.ChatCompletionChunk>;
(await engine.completions.create(raw)) satisfies OpenAI.Completion;
(await engine.embeddings.create(embedding)) satisfies OpenAI.CreateEmbeddingResponse;
reply.usage satisfies OpenAI.CompletionUsage;
for (const { message } of [...reply.choices, ...called.choices]) {
  messages.push(message);
  message satisfies ChatMessage;
}
engine.fetch satisfies NonNullable<ConstructorParameters<typeof OpenAI>[0]>["fetch"];
(await completions.create(ours)).choices[0]?.message.content satisfies string | undefined;

// @ts-expect-error A role is misspelt.
await completions.create({ messages: [{ role: "usr", content: "Hi" }] });
// @ts-expect-error A text part has no text.
await completions.create({ messages: [{ role: "user", content: [{ type: "text" }] }] });
// @ts-expect-error Beside calls, the content may be null.
called.choices[0]?.message.content.trim();
// @ts-expect-error This is no way to handle an overflow.
await completions.create({ messages, context_overflow: "cut" });
