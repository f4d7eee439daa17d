// One answer in the conversation, drawn as its chunks arrive.

import { make } from "../dom.js";
import { count, rate } from "../format.js";
import type { ChatCompletionChunk, FinishReason, Timings, TokenLogprob } from "../vendor/samebit/index.js";
import { GrowingMarkdown, renderMarkdown } from "./markdown.js";
import { TokenList } from "./tokens.js";

/** The reasoning, or the answer proper. It is there as prose and as tokens, and the style sheet shows one. */
class Part {
  readonly element = make("div");
  readonly #prose = make("div", { class: "prose" });
  readonly #markdown: GrowingMarkdown | undefined;
  readonly #tokens: TokenList;
  text = "";

  constructor(label: string, format: "markdown" | "json") {
    this.#tokens = new TokenList(label);
    if (format === "markdown") this.#markdown = new GrowingMarkdown(this.#prose);
    this.element.append(this.#prose);
  }

  addTokens(tokens: TokenLogprob[]): void {
    for (const token of tokens) this.#tokens.add(token);
    if (tokens.length > 0 && !this.#tokens.element.parentNode) this.element.append(this.#tokens.element);
  }

  draw(whole: boolean): void {
    if (!this.text) return;
    if (!this.#markdown) this.#prose.replaceChildren(make("pre", {}, make("code", {}, this.text)));
    // A link's definition may come after its use.
    else if (whole) this.#prose.replaceChildren(renderMarkdown(this.text));
    else this.#markdown.show(this.text);
  }
}

export class Answer {
  readonly element = make("div", { class: "assistant", "aria-busy": "true" });
  readonly #reasoning = new Part("Tokens of the reasoning", "markdown");
  readonly #content: Part;
  readonly #summary = make("summary", {}, "Thinking…");
  readonly #fold = make("details", { class: "reasoning", hidden: "" }, this.#summary, this.#reasoning.element);
  readonly #figures = make("p", { class: "figures quiet" });
  readonly #waiting: TokenLogprob[] = [];
  #current: Part | undefined;
  #tokens = 0;
  #firstAt = 0;
  #lastAt = 0;
  #timings: Timings | undefined;
  #finish: FinishReason | undefined;
  #frame = 0;
  #restUntil = 0;

  constructor(format: "markdown" | "json") {
    this.#content = new Part("Tokens of the answer", format);
    this.element.append(this.#fold, this.#content.element, this.#figures);
  }

  get text(): string {
    return this.#content.text;
  }

  /** Whether there is anything to keep. */
  get begun(): boolean {
    return this.#current !== undefined || this.#finish !== undefined;
  }

  add({ choices: [choice], timings }: ChatCompletionChunk): void {
    const { content = "", reasoning_content: reasoning = "" } = choice?.delta ?? {};
    const tokens = choice?.logprobs?.content ?? [];
    this.#reasoning.text += reasoning;
    this.#content.text += content;
    // A token without text stays with the part before it, or waits for the first.
    this.#current = content ? this.#content : reasoning ? this.#reasoning : this.#current;
    this.#waiting.push(...tokens);
    if (tokens.length > 0) this.#lastAt = performance.now();
    this.#firstAt ||= this.#lastAt;
    this.#tokens += tokens.length;
    this.#timings ??= timings;
    this.#finish ??= choice?.finish_reason ?? undefined;
    this.#current?.addTokens(this.#waiting.splice(0));
    this.#frame ||= requestAnimationFrame(this.#onFrame);
  }

  end(): void {
    cancelAnimationFrame(this.#frame);
    this.#draw(true);
    if (!this.#finish) this.#figures.append(" · stopped");
    if (this.#finish === "length") this.#figures.append(" · cut at the token limit or the context's end");
    this.element.ariaBusy = null;
  }

  /** A text that is slow to lex is drawn more seldom, so that Stop always gets its turn. */
  readonly #onFrame = (): void => {
    const start = performance.now();
    this.#frame = start < this.#restUntil ? requestAnimationFrame(this.#onFrame) : 0;
    if (this.#frame) return;
    this.#draw(false);
    this.#restUntil = start + 8 * (performance.now() - start);
  };

  #draw(whole: boolean): void {
    this.#fold.hidden = !this.#reasoning.text.trim();
    if (whole || this.text) this.#summary.textContent = "Reasoning";
    for (const part of [this.#reasoning, this.#content]) part.draw(whole);
    const speed = this.#timings?.predicted_per_second ?? (1000 * (this.#tokens - 1)) / (this.#lastAt - this.#firstAt);
    const figures = [count(this.#tokens, "token")];
    if (speed > 0 && Number.isFinite(speed)) figures.push(`${rate(speed)} tokens a second`);
    if (this.#tokens > 0 || whole) this.#figures.textContent = figures.join(" · ");
  }
}
