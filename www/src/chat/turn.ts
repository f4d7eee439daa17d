// A question and its answer in the conversation, with the buttons that ask it again.

import { button, focusQuietly, make, plainButton } from "../dom.js";
import type { Question, TurnRecord } from "../saved/chat.js";
import type { Answer } from "./answer.js";
import { thumbnail } from "./images.js";

/** Asks `question` in the place of `turn` and of all that follow it. `editor` is the box that it was edited in. */
export type AskAgain = (turn: Turn, question: Question, editor?: HTMLElement) => void;

/** Enter sends, and Shift with Enter starts a line. */
export function onEnter(box: HTMLTextAreaElement, send: () => void): void {
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  });
}

export class Turn {
  readonly element: HTMLElement;
  readonly #question: Question;
  readonly #answer: Answer;
  readonly #askAgain: AskAgain;
  readonly #asked: HTMLElement;

  constructor(question: Question, answer: Answer, askAgain: AskAgain) {
    this.#question = question;
    this.#answer = answer;
    this.#askAgain = askAgain;
    const edit = plainButton("Edit", () => this.#edit());
    this.#asked = make("div", { class: "asked" }, make("p", { class: "user" }, question.text), edit);
    const images = make("div", { class: "images" }, ...question.images.map(thumbnail));
    const regenerate = plainButton("Regenerate", () => askAgain(this, question));
    regenerate.classList.add("regenerate");
    this.element = make("div", { class: "turn" }, images, this.#asked, answer.element, regenerate);
  }

  get record(): TurnRecord {
    return { question: this.#question, answer: this.#answer.record };
  }

  #edit(): void {
    const box = make("textarea", { rows: "3", "aria-label": "Edited message" }, this.#question.text);
    const { images } = this.#question;
    const send = () => this.#askAgain(this, { text: box.value, images }, box);
    const cancel = (): void => {
      editor.replaceWith(this.#asked);
      focusQuietly(this.#asked);
    };
    const note = make("span", { class: "quiet" }, "This answer and all later turns are replaced.");
    const actions = make("div", { class: "row" }, button("Ask again", send), button("Cancel", cancel), note);
    const editor = make("div", { class: "editor stack" }, box, actions);
    onEnter(box, send);
    box.addEventListener("keydown", ({ key }) => key === "Escape" && cancel());
    this.#asked.replaceWith(editor);
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
  }
}
