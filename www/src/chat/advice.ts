// The advice for an error that is the fault of the chat's message or settings.

import { find } from "../dom.js";
import { PageError, withoutAdvice } from "../errors.js";
import { count, figure } from "../format.js";
import type { Question } from "../saved/chat.js";
import { SamebitError } from "../vendor/samebit/index.js";
import { schemaError } from "./schema.js";
import { NUMBERS, systemBox } from "./settings.js";

/** The share of the context that a shortened prompt should fill, to leave room for the answer. */
const PROMPT_SHARE = 0.75;

const wordsIn = (text: string): number => text.match(/\S+/g)?.length ?? 0;

/** Old turns have been dropped already, so only the message or the system prompt can be too long. */
function tooLong({ promptTokens = 1, contextLength = 0 }: SamebitError, question: Question, box: HTMLElement): Error {
  const system = systemBox.value;
  const counts = `The prompt has ${count(promptTokens, "token")}, and the context holds ${figure(contextLength)}.`;
  if (question.images.length > 0) {
    const advice = "Send fewer images or less text, or set Image detail to one tile.";
    return new PageError(`The message and its images are too long. ${counts}`, advice, { field: box });
  }
  const isSystem = system.length > question.text.length;
  const words = wordsIn(isSystem ? system : question.text);
  const share = (PROMPT_SHARE * contextLength) / promptTokens;
  // Some scripts have no spaces between their words, so the share is given too.
  const advice = `Shorten it to about ${count(Math.ceil(words * share), "word")}, or ${Math.ceil(100 * share)}% of its length.`;
  const message = `The ${isSystem ? "system prompt" : "message"} is too long, at ${count(words, "word")}. ${counts}`;
  return new PageError(message, advice, { field: isSystem ? systemBox : box });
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
  if (param === "json_schema") return schemaError(withoutAdvice(error).replace("json_schema", "The schema"));
  if (NUMBERS.some((name) => name === param)) {
    return new PageError(error.message, "Correct this setting.", { field: find(`#${param}`, HTMLElement) });
  }
  if (param && /^messages\[\d+\]\.content\[/.test(param) && question.images.length > 0) {
    const message = `An image cannot be used: ${error.message.replace(/^messages\S*:? /, "")}`;
    return new PageError(message, "Remove it, and attach a JPEG, PNG, WebP or GIF file.", { field: box });
  }
  return error;
}
