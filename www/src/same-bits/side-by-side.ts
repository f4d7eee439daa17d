// `agree` asks one engine after another for whole replies. Here all engines stream each request at once, and `agree`
// gets those very replies, so that what is shown is what is compared.

import type { ChatCompletion, ChatParams, Engine, TokenLogprob } from "../vendor/samebit/index.js";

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

/** Stand-ins for `agree`. `askAll` is called once for each request, and gives the replies in the engines' order. */
export function sideBySide(
  engines: Map<string, Engine>,
  askAll: (request: ChatParams, index: number) => Promise<ChatCompletion[]>,
): Record<string, Engine> {
  const rounds: Array<Promise<ChatCompletion[]>> = [];
  const standIn = (engine: Engine, side: number): Engine => {
    let asked = 0;
    const create = async (request: ChatParams) => {
      const index = asked++;
      rounds[index] ??= askAll(request, index);
      return (await rounds[index])[side];
    };
    return { ...engine, chat: { completions: { create } } as Engine["chat"] };
  };
  return Object.fromEntries([...engines].map(([label, engine], side) => [label, standIn(engine, side)]));
}
