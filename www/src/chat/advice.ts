// The advice for an error that is the fault of the chat's message or settings.

import { find } from "../dom.js";
import { PageError, withoutAdvice } from "../errors.js";
import { count, figure } from "../format.js";
import type { Question } from "../saved/chat.js";
import { SamebitError } from "../vendor/samebit/index.js";
import { refuseSchema } from "./schema.js";
import { NUMBERS, systemBox } from "./settings.js";

/** The share of the context that a shortened prompt should fill, to leave room for the answer. */
const PROMPT_SHARE = 0.75;

const wordsIn = (text: string): number => text.match(/\S+/g)?.length ?? 0;

/** Some scripts have no spaces between their words, so the share is given too. */
function shortening(text: string, share: number): string {
  return `about ${count(Math.ceil(wordsIn(text) * share), "word")}, or ${Math.ceil(100 * share)}% of its length`;
}

/** Old turns have been dropped already, so only the message or the system prompt can be too long. */
function tooLong({ promptTokens = 1, contextLength = 0 }: SamebitError, question: Question, box: HTMLElement): Error {
  const system = systemBox.value.trim();
  const { text, images } = question;
  const counts = `The prompt has ${count(promptTokens, "token")}, and the context holds ${figure(contextLength)}.`;
  if (images.length > 0) {
    const what = `The message is too long, at ${count(wordsIn(text), "word")} and ${count(images.length, "image")}.`;
    const advice = "Send fewer images or less text, or set Image detail to one tile.";
    return new PageError(`${what} ${counts}`, advice, { field: box });
  }
  const room = PROMPT_SHARE * contextLength;
  const isSystem = system.length > text.length;
  const longer = isSystem ? system : text;
  const longerTokens = (promptTokens * longer.length) / (system.length + text.length);
  const otherTokens = promptTokens - longerTokens;
  if (otherTokens > room / 2) {
    const share = room / promptTokens;
    const advice = `Shorten the message to ${shortening(text, share)}, and the system prompt to ${shortening(system, share)}.`;
    return new PageError(`The message and the system prompt are too long. ${counts}`, advice, { field: box });
  }
  const what = `The ${isSystem ? "system prompt" : "message"} is too long, at ${count(wordsIn(longer), "word")}.`;
  const advice = `Shorten it to ${shortening(longer, (room - otherTokens) / longerTokens)}.`;
  return new PageError(`${what} ${counts}`, advice, { field: isSystem ? systemBox : box });
}

/** Returns `error` itself, unless the chat is at fault. `box` is where the question was typed. */
export function blameChat(error: unknown, question: Question, box: HTMLElement): unknown {
  if (!(error instanceof SamebitError)) return error;
  const { code, param } = error;
  if (code === "context_length_exceeded") return tooLong(error, question, box);
  if (code === "gpu_unavailable") {
    const field = find("#route", HTMLElement);
    return new PageError(error.message, "Use the CPU route, which gives the same answers.", { field });
  }
  if (code === "template_failed") {
    const advice = "Empty the system prompt or start a new chat. If that does not help, choose another model.";
    return new PageError(withoutAdvice(error), advice);
  }
  if (param === "json_schema") return refuseSchema(withoutAdvice(error).replace("json_schema", "The schema"));
  if (NUMBERS.some((name) => name === param)) {
    return new PageError(error.message, "Correct this setting.", { field: find(`#${param}`, HTMLElement) });
  }
  if (param && /^messages\[\d+\]\.content\[/.test(param) && question.images.length > 0) {
    const message = `An image cannot be used: ${error.message.replace(/^messages\S*:? /, "")}`;
    return new PageError(message, "Remove it, and attach a JPEG, PNG, WebP or GIF file.", { field: box });
  }
  return error;
}
