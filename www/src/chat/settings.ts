// The chat's settings and its messages, as a request.

import { find } from "../dom.js";
import { numberIn } from "../fields.js";
import type { Question, TurnRecord } from "../saved/chat.js";
import { savedSettings, saveSettings } from "../saved/settings.js";
import type { ChatMessage, ChatParams, ImagePart } from "../vendor/samebit/index.js";
import { abilities } from "./abilities.js";
import { readSchema } from "./schema.js";

export const NUMBERS = ["temperature", "seed", "top_k", "top_p", "min_p", "repeat_penalty", "max_tokens"] as const;

export const systemBox = find("#system", HTMLTextAreaElement);
const thinking = find("#thinking", HTMLInputElement);

/** A request whose only message is the system's, if there is one. */
export function readSettings(): ChatParams {
  const system = systemBox.value.trim();
  const request: ChatParams = {
    messages: system ? [{ role: "system", content: system }] : [],
    chat_template_kwargs: { enable_thinking: abilities.thinks && thinking.checked },
    json_schema: readSchema(),
    context_overflow: "drop_oldest",
    // Always, so that an answer can be coloured afterwards.
    logprobs: true,
    top_logprobs: 5,
  };
  for (const name of NUMBERS) {
    const value = numberIn(`#${name}`);
    if (!Number.isNaN(value)) request[name] = value;
  }
  return request;
}

function userMessage({ text, images }: Question, withImages: boolean): ChatMessage {
  if (!withImages || images.length === 0) return { role: "user", content: text };
  const detail = find("#detail", HTMLSelectElement).value === "low" ? "low" : "auto";
  const parts = images.map((url): ImagePart => ({ type: "image_url", image_url: { url, detail } }));
  return { role: "user", content: [...parts, { type: "text", text }] };
}

export function messagesOf(earlier: TurnRecord[], question: Question, withImages: boolean): ChatMessage[] {
  const history = earlier.flatMap((turn): ChatMessage[] => [
    userMessage(turn.question, withImages),
    { role: "assistant", content: turn.answer.content.text },
  ]);
  return [...history, userMessage(question, withImages)];
}

/** A saved system prompt acts on every answer, so it has to show while it is folded away. */
function markSystem(): void {
  find("#system-on", HTMLElement).hidden = !systemBox.value.trim();
}

systemBox.value = savedSettings().system;
systemBox.addEventListener("input", () => {
  saveSettings({ system: systemBox.value });
  markSystem();
});
markSystem();
