// `agree` asks one engine after another for whole replies. The page streams each request from all engines at once, and
// then hands `agree` those very replies, so that what is shown is what is compared.

import {
  type AgreeOptions,
  agree,
  type ChatCompletion,
  type ChatParams,
  type Engine,
  type TokenLogprob,
} from "../vendor/samebit/index.js";

export async function streamWhole(
  engine: Engine,
  request: ChatParams,
  signal: AbortSignal,
  onToken: (token: TokenLogprob) => void,
): Promise<ChatCompletion> {
  const tokens: TokenLogprob[] = [];
  const choice = { index: 0, message: { role: "assistant", content: "" }, logprobs: { content: tokens } };
  const reply = {};
  const streamed = { ...request, stream: true, stream_options: { include_usage: true } } as const;
  for await (const chunk of await engine.chat.completions.create(streamed, { signal })) {
    Object.assign(reply, chunk);
    for (const { delta, logprobs, finish_reason } of chunk.choices) {
      Object.assign(choice, { finish_reason }).message.content += delta.content ?? "";
      for (const token of logprobs?.content ?? []) {
        tokens.push(token);
        onToken(token);
      }
    }
  }
  signal.throwIfAborted();
  return { ...reply, object: "chat.completion", choices: [choice] } as ChatCompletion;
}

/** All that `agree` uses of an engine. `answer` gets each request with its index. */
function standIn(device: string, answer: (request: ChatParams, index: number) => unknown): Engine {
  let asked = 0;
  const create = async (request: ChatParams) => answer(request, asked++);
  return { info: { device }, chat: { completions: { create } } } as Engine;
}

/** Calls `ask` with each request that `agree` makes of these settings. `ask` returns any route's reply. */
export async function forEachRequest(
  options: AgreeOptions,
  ask: (request: ChatParams, index: number) => Promise<ChatCompletion | undefined>,
): Promise<void> {
  await agree({ any: standIn("", ask) }, options);
}

/** A route for `agree` that gives replies which are there already. */
export function replay(device: string, replies: ChatCompletion[]): Engine {
  return standIn(device, (_, index) => replies[index]);
}
