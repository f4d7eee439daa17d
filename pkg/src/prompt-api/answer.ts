/** One prompt's answer, with the calls of tools that come before it. */

import type { Engine } from "../engine.js";
import type { ChatMessage, ChatParams, FinishReason, ToolCall } from "../openai.js";
import type { PromptTool } from "./types.js";

export interface Answer {
  text: string;
  calls: ToolCall[];
  finish: FinishReason | undefined;
  /** Of the prompt and the answer together. */
  tokens: number;
}

export async function streamAnswer(
  engine: Engine,
  request: ChatParams,
  signal: AbortSignal,
  onText: (text: string) => void,
): Promise<Answer> {
  const answer: Answer = { text: "", calls: [], finish: undefined, tokens: 0 };
  const body = { ...request, stream: true, stream_options: { include_usage: true } } as const;
  for await (const { choices, usage } of await engine.chat.completions.create(body, { signal })) {
    const [choice] = choices;
    answer.tokens = usage?.total_tokens ?? answer.tokens;
    answer.finish = choice?.finish_reason ?? answer.finish;
    if (choice?.delta.content) {
      answer.text += choice.delta.content;
      onText(choice.delta.content);
    }
    for (const { index, id = "", function: piece } of choice?.delta.tool_calls ?? []) {
      answer.calls[index] ??= { id, type: "function", function: { name: piece.name ?? "", arguments: "" } };
      answer.calls[index].function.arguments += piece.arguments;
    }
  }
  // An aborted stream just ends.
  signal.throwIfAborted();
  return answer;
}

/** The assistant's message, and each call's result. The calls run at once. */
export async function runCalls({ text, calls }: Answer, tools: PromptTool[]): Promise<ChatMessage[]> {
  const results = calls.map(async ({ id, function: call }): Promise<ChatMessage> => {
    const tool = tools.find(({ name }) => name === call.name);
    const result: unknown = await tool?.execute(JSON.parse(call.arguments) as never);
    return {
      role: "tool",
      tool_call_id: id,
      content: typeof result === "string" ? result : JSON.stringify(result ?? null),
    };
  });
  return [{ role: "assistant", content: text, tool_calls: calls }, ...(await Promise.all(results))];
}
