// One prompt's answers, beside each other.

import { make } from "../dom.js";
import { bitsOf } from "../format.js";
import type { Engine, TokenLogprob } from "../vendor/samebit/index.js";

class Stream {
  readonly element: HTMLElement;
  readonly tokens: Array<{ id: number; bits: string; element: HTMLElement }> = [];
  readonly #text = make("p", { class: "stream" });
  readonly #latest = make("code", { class: "quiet" });
  readonly #decoder = new TextDecoder();

  /** `ranOn` is not `route` once the CPU has taken a lost GPU's place. */
  constructor(route: string, ranOn: string) {
    const name = ranOn === route ? route.toUpperCase() : "CPU, for the lost GPU";
    const heading = make("p", { class: "row" }, make("span", { class: `badge ${ranOn}` }, name));
    heading.append(this.#latest);
    this.element = make("div", { "data-route": route }, heading, this.#text);
  }

  add({ id, bytes, logprob }: TokenLogprob): void {
    const [bits, text] = [bitsOf(logprob), this.#decoder.decode(Uint8Array.from(bytes), { stream: true })];
    const element = make("span", { title: `token ${id}, logprob bits ${bits}` }, text);
    this.tokens.push({ id, bits, element });
    this.#text.append(element);
    this.#latest.textContent = `token ${this.tokens.length}, bits ${bits}`;
  }

  mark(text: string): void {
    this.#text.append(make("mark", {}, text));
  }
}

export class Round {
  readonly element: HTMLElement;
  readonly #streams: Map<string, Stream>;

  constructor(prompt: string, engines: Map<string, Engine>) {
    this.#streams = new Map(Array.from(engines, ([route, { info }]) => [route, new Stream(route, info.route)]));
    const sides = make("div", { class: "sides" }, ...Array.from(this.#streams.values(), ({ element }) => element));
    this.element = make("div", { class: "card stack" }, make("h3", {}, prompt), sides);
  }

  /** A position is marked as equal or not once every route has reached it. */
  add(route: string, token: TokenLogprob): void {
    const stream = this.#streams.get(route);
    if (!stream) return;
    stream.add(token);
    const [first, second] = Array.from(this.#streams.values(), ({ tokens }) => tokens[stream.tokens.length - 1]);
    if (!first || !second) return;
    const equal = first.id === second.id && first.bits === second.bits;
    for (const { element } of [first, second]) element.className = equal ? "equal" : "unequal";
  }

  mark(route: string, text: string): void {
    this.#streams.get(route)?.mark(text);
  }

  /** Shows where an answer parts from another device's. */
  markUnequal(route: string, position: number): void {
    this.#streams.get(route)?.tokens[position]?.element.setAttribute("class", "unequal");
  }
}
