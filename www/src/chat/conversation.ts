// The turns of the chat: on the page, and in storage.

import { find } from "../dom.js";
import { saveChat, savedChat } from "../saved/chat.js";
import { Answer } from "./answer.js";
import { pointAt } from "./tokens.js";
import { type AskAgain, Turn } from "./turn.js";

export const log = find("#log", HTMLElement);

const list: Turn[] = [];
export const turns: readonly Turn[] = list;

/** Puts `added` in the place of the turns from `index` on, and returns those. */
export function replaceTurns(index: number, added: Turn[]): Turn[] {
  const removed = list.splice(index, list.length, ...added);
  for (const { element } of removed) element.remove();
  log.append(...added.map(({ element }) => element));
  pointAt(null);
  return removed;
}

export const saveTurns = (): Promise<void> => saveChat(list.map(({ record }) => record));

export async function restoreTurns(askAgain: AskAgain): Promise<void> {
  const restored = (await savedChat()).map(({ question, answer }) => new Turn(question, Answer.from(answer), askAgain));
  replaceTurns(0, restored);
}
