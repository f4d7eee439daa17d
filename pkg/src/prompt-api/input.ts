/** From a prompt and its options to chat messages and a format. */

import type { ChatMessage, ChatParams } from "../openai.js";
import type { Message, Prompt, PromptOptions } from "./types.js";

/** JS's classes are ASCII where the engine's are Unicode. The engine's notation lets a class stand inside another. */
const CLASSES: Record<string, string> = { d: "[0-9]", D: "[^0-9]", w: "[0-9A-Za-z_]", W: "[^0-9A-Za-z_]" };

export interface Input {
  messages: ChatMessage[];
  format: Pick<ChatParams, "json_schema" | "regex">;
}

function textOf(content: Message["content"]): string {
  if (!Array.isArray(content)) return String(content);
  const texts = content.map(({ type, value }) => {
    if (type !== "text") throw new DOMException(`only text is supported, and not ${type}`, "NotSupportedError");
    if (typeof value !== "string") throw new TypeError("the value of a text must be a string");
    return value;
  });
  return texts.join("");
}

/** `isFirst` says that the session is empty. */
export function messagesOf(prompt: Prompt, isFirst: boolean): ChatMessage[] {
  if (!Array.isArray(prompt)) return [{ role: "user", content: String(prompt) }];
  return prompt.map(({ role, content, prefix }, index) => {
    if (!["system", "user", "assistant"].includes(role) || content === undefined) {
      throw new TypeError("a message must have content, and the role system, user or assistant");
    }
    if (role === "system" && (index > 0 || !isFirst)) throw new TypeError("a system message must be a session's first");
    if (prefix && (role !== "assistant" || index < prompt.length - 1)) {
      throw new DOMException("only a last message of the assistant's can be a prefix", "SyntaxError");
    }
    return { role, content: textOf(content), ...(prefix && { prefix }) };
  });
}

function regexOf({ source, ignoreCase, dotAll }: RegExp): string {
  const pattern = source.replace(/\\(.)/gs, (escaped, name) => CLASSES[name] ?? escaped);
  const flags = (ignoreCase ? "i" : "") + (dotAll ? "s" : "");
  return flags ? `(?${flags})${pattern}` : pattern;
}

export function inputOf(prompt: Prompt, options: PromptOptions, isFirst: boolean): Input {
  const { responseConstraint: constraint, omitResponseConstraintInput: omits } = options;
  const given = messagesOf(prompt, isFirst);
  const messages: ChatMessage[] = given.length > 0 ? given : [{ role: "user", content: "" }];
  if (constraint === undefined) {
    if (omits) throw new TypeError("omitResponseConstraintInput needs a responseConstraint");
    return { messages, format: {} };
  }
  if (typeof constraint !== "object" || constraint === null || Array.isArray(constraint)) {
    throw new TypeError("responseConstraint must be a JSON Schema or a RegExp");
  }
  const isPattern = constraint instanceof RegExp;
  const asker = messages.findLast(({ role }) => role === "user");
  if (asker && !omits) {
    const form = isPattern
      ? `text that matches ${constraint}`
      : `JSON that fits this schema: ${JSON.stringify(constraint)}`;
    asker.content += `\n\nAnswer with ${form}`;
  }
  return {
    messages,
    format: isPattern ? { regex: regexOf(constraint) } : { json_schema: constraint as Record<string, unknown> },
  };
}
