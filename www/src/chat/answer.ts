// One answer in the conversation, drawn as its chunks arrive.

import { make } from "../dom.js";
import { count, figure, rate, size } from "../format.js";
import type { AnswerRecord, PartRecord } from "../saved/chat.js";
import type {
  ChatCompletionChunk,
  FinishReason,
  PromptProgress,
  Timings,
  TokenLogprob,
} from "../vendor/samebit/index.js";
import { GrowingMarkdown, renderMarkdown } from "./markdown.js";
import { TokenList } from "./tokens.js";

/** The reasoning, or the answer proper. It is there as prose and as tokens, and the style sheet shows one. */
class Part {
  readonly element = make("div");
  readonly #prose = make("div", { class: "prose" });
  readonly #markdown: GrowingMarkdown | undefined;
  readonly #tokens: TokenList;
  readonly record: PartRecord = { text: "", tokens: [] };

  constructor(label: string, format: "markdown" | "json") {
    this.#tokens = new TokenList(label);
    if (format === "markdown") this.#markdown = new GrowingMarkdown(this.#prose);
    this.element.append(this.#prose);
  }

  addTokens(tokens: TokenLogprob[]): void {
    for (const token of tokens) {
      this.record.tokens.push(token);
      this.#tokens.add(token);
    }
    if (tokens.length > 0 && !this.#tokens.element.parentNode) this.element.append(this.#tokens.element);
  }

  restore({ text, tokens }: PartRecord): void {
    this.record.text = text;
    this.addTokens(tokens);
  }

  draw(whole: boolean): void {
    const { text } = this.record;
    if (!text) return;
    if (!this.#markdown) this.#prose.replaceChildren(make("pre", {}, make("code", {}, text)));
    // A link's definition may come after its use.
    else if (whole) this.#prose.replaceChildren(renderMarkdown(text));
    else this.#markdown.show(text);
  }
}

export class Answer {
  readonly element = make("div", { class: "assistant", "aria-busy": "true" });
  readonly #reasoning = new Part("Tokens of the reasoning", "markdown");
  readonly #content: Part;
  readonly #summary = make("summary", {}, "Thinking…");
  readonly #fold = make("details", { class: "reasoning", hidden: "" }, this.#summary, this.#reasoning.element);
  readonly #model: string;
  readonly #format: AnswerRecord["format"];
  readonly #bar = make("progress", { "aria-label": "Reading the prompt", hidden: "" });
  readonly #dropped = make("p", { class: "notice" });
  readonly #figures = make("span", { class: "figures" });
  readonly #waiting: TokenLogprob[] = [];
  #current: Part | undefined;
  #droppedTurns = 0;
  #tokens = 0;
  #firstAt = 0;
  #lastAt = 0;
  #timings: Timings | undefined;
  #finish: FinishReason | undefined;
  #frame = 0;
  #restUntil = 0;

  constructor(model: string, format: AnswerRecord["format"]) {
    this.#model = model;
    this.#format = format;
    this.#content = new Part("Tokens of the answer", format);
    const byline = make("p", { class: "byline quiet" }, make("b", { class: "model" }, model), " · ", this.#figures);
    this.element.append(this.#dropped, this.#fold, this.#content.element, byline, this.#bar);
  }

  static from(record: AnswerRecord): Answer {
    const answer = new Answer(record.model, record.format);
    answer.#reasoning.restore(record.reasoning);
    answer.#content.restore(record.content);
    answer.#droppedTurns = record.droppedTurns;
    answer.end();
    answer.#figures.textContent = record.figures || "no answer, since the page was closed";
    return answer;
  }

  get record(): AnswerRecord {
    return {
      model: this.#model,
      format: this.#format,
      reasoning: this.#reasoning.record,
      content: this.#content.record,
      figures: this.#figures.textContent,
      droppedTurns: this.#droppedTurns,
    };
  }

  /** Whether there is anything to keep. */
  get begun(): boolean {
    return this.#current !== undefined || this.#finish !== undefined;
  }

  readonly showProgress = ({ processed, total, tower }: PromptProgress): void => {
    this.#bar.hidden = false;
    this.#bar.value = (tower ? tower.loaded / tower.total : processed / total) || 0;
    this.#figures.textContent = tower
      ? `loading its vision tower: ${size(tower.loaded)} of ${size(tower.total)}`
      : `reading the prompt: ${figure(processed)} of ${count(total, "token")}`;
  };

  add({ choices: [choice], timings, dropped_messages = 0 }: ChatCompletionChunk): void {
    const { content = "", reasoning_content: reasoning = "" } = choice?.delta ?? {};
    const tokens = choice?.logprobs?.content ?? [];
    this.#reasoning.record.text += reasoning;
    this.#content.record.text += content;
    // Each turn of this chat is two messages.
    this.#droppedTurns = dropped_messages / 2;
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
    this.#fold.hidden = !this.#reasoning.record.text.trim();
    if (whole || this.#content.record.text) this.#summary.textContent = "Reasoning";
    for (const part of [this.#reasoning, this.#content]) part.draw(whole);
    const speed = this.#timings?.predicted_per_second ?? (1000 * (this.#tokens - 1)) / (this.#lastAt - this.#firstAt);
    const figures = [count(this.#tokens, "token")];
    if (speed > 0 && Number.isFinite(speed)) figures.push(`${rate(speed)} tokens a second`);
    if (this.#droppedTurns > 0 && !this.#dropped.textContent) {
      const turns = this.#droppedTurns === 1 ? "turn" : count(this.#droppedTurns, "turn");
      this.#dropped.textContent = `The context is full, so the model no longer sees the first ${turns} of this chat.`;
    }
    if (this.#tokens === 0 && !whole) return;
    this.#figures.textContent = figures.join(" · ");
    this.#bar.hidden = true;
  }
}
