// Tokens coloured by their probability, with the alternatives for the one that is pointed at.

import { bar, find, make } from "../dom.js";
import type { TokenLogprob, TopLogprob } from "../vendor/samebit/index.js";

/** The bounds of the classes p0 to p4, as in the page's legend. */
const BOUNDS = [0.1, 0.3, 0.6, 0.9];

const tooltip = find("#alternatives", HTMLElement);
const tokenOf = new WeakMap<Element, TokenLogprob>();
let pointed: Element | undefined;
let made = 0;

function alternative({ id, token, logprob }: TopLogprob, chosen: number): HTMLElement {
  const share = Math.exp(logprob);
  const percent = share < 0.001 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
  const visible = token.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "→");
  const parts = [make("code", {}, visible), bar(share), make("span", {}, percent)];
  return make("li", id === chosen ? { class: "chosen" } : {}, ...parts);
}

function place(): void {
  if (!pointed) return;
  const [at, { offsetWidth, offsetHeight }] = [pointed.getBoundingClientRect(), tooltip];
  const left = Math.max(8, Math.min(at.left, document.documentElement.clientWidth - offsetWidth - 8));
  const top = at.bottom + offsetHeight + 14 < innerHeight ? at.bottom + 6 : at.top - offsetHeight - 6;
  tooltip.style.translate = `${left}px ${top}px`;
}

/** Anything but a token hides the alternatives. */
export function pointAt(element: Element | null): void {
  const token = element && tokenOf.get(element);
  pointed?.removeAttribute("aria-selected");
  pointed = token ? element : undefined;
  tooltip.hidden = !token;
  if (!token) return;
  element.ariaSelected = "true";
  const listed = token.top_logprobs.some(({ id }) => id === token.id);
  const choices = listed ? token.top_logprobs : [...token.top_logprobs, token];
  tooltip.replaceChildren(make("ol", {}, ...choices.map((choice) => alternative(choice, token.id))));
  place();
}

addEventListener("scroll", place, { passive: true });
// The browser cancels a pointer when it begins to scroll with it.
addEventListener("pointercancel", () => pointAt(null));
addEventListener("keydown", ({ key }) => key === "Escape" && pointAt(null));

/** One tab stop, within which the arrow keys move. */
export class TokenList {
  readonly element: HTMLElement;
  readonly #decoder = new TextDecoder();
  #active: Element | null = null;

  constructor(label: string) {
    const list = make("div", { class: "tokens", role: "listbox", tabindex: "0", "aria-label": label });
    this.element = list;
    list.ariaOrientation = "horizontal";
    // A finger that lands on a token may be about to scroll, so a touch counts only as a click.
    list.addEventListener("pointerover", ({ pointerType, target }) => {
      if (pointerType === "mouse") pointAt(target as Element);
    });
    list.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && pointAt(null));
    list.addEventListener("click", ({ target }) => this.#activate(target === list ? null : (target as Element)));
    list.addEventListener("focus", () => {
      if (list.matches(":focus-visible")) this.#activate(this.#active ?? list.firstElementChild);
    });
    list.addEventListener("blur", () => pointAt(null));
    list.addEventListener("keydown", (event) => {
      const next = {
        ArrowLeft: this.#active?.previousElementSibling,
        ArrowRight: this.#active ? this.#active.nextElementSibling : list.firstElementChild,
        Home: list.firstElementChild,
        End: list.lastElementChild,
      }[event.key];
      if (!next) return;
      event.preventDefault();
      next.scrollIntoView({ block: "nearest" });
      this.#activate(next);
    });
  }

  add(token: TokenLogprob): void {
    // A character of several tokens shows with its last; a control token has no bytes, and shows its name.
    const text = token.bytes.length
      ? this.#decoder.decode(Uint8Array.from(token.bytes), { stream: true })
      : token.token;
    const level = BOUNDS.filter((bound) => Math.exp(token.logprob) >= bound).length;
    const element = make("span", { id: `token-${made++}`, class: `p${level}`, role: "option" }, text);
    if (!text.trim()) element.ariaLabel = text ? "white space" : "part of a character";
    if (text.startsWith("\n")) element.classList.add("break");
    tokenOf.set(element, token);
    this.element.append(element);
  }

  #activate(element: Element | null): void {
    if (!element) return;
    this.#active = element;
    this.element.setAttribute("aria-activedescendant", element.id);
    pointAt(element);
  }
}
