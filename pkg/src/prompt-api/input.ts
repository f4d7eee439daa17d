/** From a prompt and its options to chat messages and a format. */

import type { ChatMessage, ChatParams, ImagePart } from "../openai.js";
import { imageUrl } from "./image.js";
import type { Message, Prompt, PromptOptions } from "./types.js";

/** JS's classes are ASCII where the engine's are Unicode. The engine's notation lets a class stand inside another. */
const CLASSES: Record<string, string> = { d: "[0-9]", D: "[^0-9]", w: "[0-9A-Za-z_]", W: "[^0-9A-Za-z_]" };

type Part = { type: "text"; text: string } | ImagePart;

export interface Input {
  messages: ChatMessage[];
  format: Pick<ChatParams, "json_schema" | "regex">;
}

/** What a session is, as far as its input goes. */
export interface Reception {
  isEmpty: boolean;
  /** Whether `expectedInputs` has images. */
  takesImages: boolean;
}

async function contentOf({ role, content }: Message, { takesImages }: Reception): Promise<string | Part[]> {
  if (!Array.isArray(content)) return String(content);
  const partOf = async ({ type, value }: (typeof content)[number]): Promise<Part> => {
    if (type === "image" && takesImages && role === "user")
      return { type: "image_url", image_url: await imageUrl(value) };
    if (type !== "text") {
      const supported = "only text, and a user's image if expectedInputs has images, is supported";
      throw new DOMException(`${supported}, and not this ${type}`, "NotSupportedError");
    }
    if (typeof value !== "string") throw new TypeError("the value of a text must be a string");
    return { type, text: value };
  };
  const parts = await Promise.all(content.map(partOf));
  return parts.every((part) => part.type === "text") ? parts.map((part) => part.text).join("") : parts;
}

export async function messagesOf(prompt: Prompt, reception: Reception): Promise<ChatMessage[]> {
  if (!Array.isArray(prompt)) return [{ role: "user", content: String(prompt) }];
  const messageOf = async (message: Message, index: number): Promise<ChatMessage> => {
    const { role, content, prefix } = message;
    if (!["system", "user", "assistant"].includes(role) || content === undefined) {
      throw new TypeError("a message must have content, and the role system, user or assistant");
    }
    if (role === "system" && (index > 0 || !reception.isEmpty)) {
      throw new TypeError("a system message must be a session's first");
    }
    if (prefix && (role !== "assistant" || index < prompt.length - 1)) {
      throw new DOMException("only a last message of the assistant's can be a prefix", "SyntaxError");
    }
    return { role, content: await contentOf(message, reception), ...(prefix && { prefix }) };
  };
  return Promise.all(prompt.map(messageOf));
}

function regexOf({ source, ignoreCase, dotAll }: RegExp): string {
  const pattern = source.replace(/\\(.)/gs, (escaped, name) => CLASSES[name] ?? escaped);
  const flags = (ignoreCase ? "i" : "") + (dotAll ? "s" : "");
  return flags ? `(?${flags})${pattern}` : pattern;
}

export async function inputOf(prompt: Prompt, options: PromptOptions, reception: Reception): Promise<Input> {
  const { responseConstraint: constraint, omitResponseConstraintInput: omits } = options;
  const given = await messagesOf(prompt, reception);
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
    const text = `\n\nAnswer with ${form}`;
    asker.content = Array.isArray(asker.content) ? [...asker.content, { type: "text", text }] : asker.content + text;
  }
  return {
    messages,
    format: isPattern ? { regex: regexOf(constraint) } : { json_schema: constraint as Record<string, unknown> },
  };
}
