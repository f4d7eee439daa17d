import type { Engine } from "../engine.js";
import type { ChatMessage, ChatParams } from "../openai.js";
import { runCalls, streamAnswer } from "./answer.js";
import { toDomError } from "./errors.js";
import { History } from "./history.js";
import { type Input, inputOf, messagesOf, type Reception } from "./input.js";
import type { Settings } from "./settings.js";
import type { CreateOptions, Prompt, PromptOptions, SamplingMode, SignalOptions } from "./types.js";

/** After this many rounds of calls for one prompt, the model has to answer in text. */
const MAX_TOOL_ROUNDS = 8;
/** A prompt that ends after its last message's turn. */
const CLOSED = { add_generation_prompt: false, continue_final_message: false };

interface Parts {
  engine: Engine;
  /** Gives a clone its own hold on the engine. */
  open(signal: AbortSignal): Promise<Engine>;
  settings: Settings;
}

type Handler = ((event: Event) => unknown) | null;

/** An instance of `LanguageModel`. Its calls run one at a time, in order. */
export class Session extends EventTarget {
  readonly #parts: Parts;
  readonly #history: History;
  readonly #life = new AbortController();
  #queue: Promise<unknown> = Promise.resolve();
  oncontextoverflow: Handler = null;
  /** This and the other names with `input` or `quota` are the API's older ones. */
  onquotaoverflow: Handler = null;

  private constructor(parts: Parts, history: History, signal: AbortSignal | undefined) {
    super();
    this.#parts = parts;
    this.#history = history;
    this.addEventListener("contextoverflow", (event) => this.oncontextoverflow?.(event));
    this.addEventListener("quotaoverflow", (event) => this.onquotaoverflow?.(event));
    this.#life.signal.addEventListener("abort", () => parts.engine.dispose());
    signal?.addEventListener("abort", () => this.#life.abort(signal.reason), { signal: this.#life.signal });
    if (signal?.aborted) this.#life.abort(signal.reason);
  }

  /** @internal */
  static async start(parts: Parts, { initialPrompts = [], signal }: CreateOptions): Promise<Session> {
    const session = new Session(parts, new History(), signal);
    try {
      await session.append(initialPrompts);
    } catch (error) {
      session.destroy();
      throw error;
    }
    session.#history.kept = session.#history.messages;
    session.#history.turns = [];
    return session;
  }

  get contextUsage(): number {
    return this.#history.usage;
  }

  get contextWindow(): number {
    return this.#parts.engine.info.contextLength;
  }

  get inputUsage(): number {
    return this.contextUsage;
  }

  get inputQuota(): number {
    return this.contextWindow;
  }

  get samplingMode(): SamplingMode | null {
    return this.#parts.settings.samplingMode;
  }

  get topK(): number {
    return this.#parts.settings.fields.top_k;
  }

  get temperature(): number {
    return this.#parts.settings.fields.temperature;
  }

  async prompt(input: Prompt, options: PromptOptions = {}): Promise<string> {
    let whole = "";
    await this.#inTurn([options.signal], async (signal) =>
      this.#answer(await inputOf(input, options, this.#reception()), signal, (text) => {
        whole += text;
      }),
    );
    return whole;
  }

  promptStreaming(input: Prompt, options: PromptOptions = {}): ReadableStream<string> {
    const reading = new AbortController();
    const start = (stream: ReadableStreamDefaultController<string>): void => {
      const work = async (signal: AbortSignal): Promise<void> =>
        this.#answer(await inputOf(input, options, this.#reception()), signal, (text) => stream.enqueue(text));
      this.#inTurn([options.signal, reading.signal], work).then(
        () => reading.signal.aborted || stream.close(),
        (error) => stream.error(error),
      );
    };
    return new ReadableStream({ start, cancel: (reason) => reading.abort(reason) });
  }

  append(input: Prompt, options: SignalOptions = {}): Promise<undefined> {
    return this.#inTurn([options.signal], async (signal) => {
      const turn = (await messagesOf(input, this.#reception())).map(({ prefix, ...message }) => message);
      if (turn.length === 0) return undefined;
      await this.#makeRoom(turn, signal);
      // Asking for one token leaves these messages in the prompt cache.
      const body = { ...this.#request(turn), ...CLOSED, max_tokens: 1, stream: false } as const;
      await this.#parts.engine.chat.completions.create(body, { signal });
      await this.#keep(turn, signal);
      return undefined;
    });
  }

  /** It does not wait for the session's other calls. */
  measureContextUsage(input: Prompt, options: PromptOptions = {}): Promise<number> {
    return this.#abortably([options.signal], async (signal) => {
      const { usage } = this.#history;
      const { messages } = await inputOf(input, options, { ...this.#reception(), isEmpty: true });
      return (await this.#parts.engine.chat.count(this.#request(messages), { signal })) - usage;
    });
  }

  measureInputUsage(input: Prompt, options?: PromptOptions): Promise<number> {
    return this.measureContextUsage(input, options);
  }

  clone(options: SignalOptions = {}): Promise<Session> {
    return this.#inTurn([options.signal], async (signal) => {
      const engine = await this.#parts.open(signal);
      return new Session({ ...this.#parts, engine }, this.#history.copy(), options.signal);
    });
  }

  destroy(): undefined {
    this.#life.abort(new DOMException("the session has been destroyed", "AbortError"));
  }

  #reception(): Reception {
    return { isEmpty: this.#history.messages.length === 0, takesImages: this.#parts.settings.takesImages };
  }

  #request(pending: ChatMessage[]): ChatParams {
    return { ...this.#parts.settings.fields, messages: [...this.#history.messages, ...pending] };
  }

  async #answer({ messages, format }: Input, signal: AbortSignal, onText: (text: string) => void): Promise<void> {
    const { engine, settings } = this.#parts;
    let turn = messages;
    for (let round = 0; ; round++) {
      await this.#makeRoom(turn, signal);
      const choice = round === MAX_TOOL_ROUNDS ? ("none" as const) : undefined;
      const answer = await streamAnswer(
        engine,
        { ...this.#request(turn), ...format, tool_choice: choice },
        signal,
        onText,
      );
      const last = turn.at(-1);
      if (last?.prefix) {
        turn = turn.slice(0, -1);
        answer.text = last.content + answer.text;
      }
      if (answer.finish === "tool_calls") {
        turn = [...turn, ...(await runCalls(answer, settings.tools))];
        continue;
      }
      if (answer.finish === "length" && Object.keys(format).length > 0) {
        throw new DOMException("the answer was cut off before it met responseConstraint", "SyntaxError");
      }
      await this.#keep([...turn, { role: "assistant", content: answer.text }], signal);
      if (answer.tokens >= this.contextWindow) this.#tellOverflow();
      return;
    }
  }

  async #makeRoom(pending: ChatMessage[], signal: AbortSignal): Promise<void> {
    const { engine, settings } = this.#parts;
    const count = (messages: ChatMessage[]): Promise<number> =>
      engine.chat.count({ ...settings.fields, messages }, { signal });
    // Under `remote`, the window is known only once somebody has answered a call.
    if (this.contextWindow === 0) await count(pending);
    if (!(await this.#history.makeRoom(pending, this.contextWindow, count))) return;
    this.#history.usage = await this.#usageWith([], this.#life.signal);
    this.#tellOverflow();
  }

  async #keep(turn: ChatMessage[], signal: AbortSignal): Promise<void> {
    const usage = await this.#usageWith(turn, signal);
    signal.throwIfAborted();
    this.#history.add(turn);
    this.#history.usage = usage;
  }

  async #usageWith(turn: ChatMessage[], signal: AbortSignal): Promise<number> {
    const request = { ...this.#request(turn), ...CLOSED };
    if (request.messages.length === 0) return 0;
    // The template's closing tokens may stand beyond an answer that has filled the window.
    return Math.min(await this.#parts.engine.chat.count(request, { signal }), this.contextWindow);
  }

  #tellOverflow(): void {
    this.dispatchEvent(new Event("contextoverflow"));
    this.dispatchEvent(new Event("quotaoverflow"));
  }

  /** Does `work` after the session's earlier calls. */
  #inTurn<Result>(
    signals: (AbortSignal | undefined)[],
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const earlier = this.#queue;
    const outcome = this.#abortably(signals, async (signal) => {
      await earlier;
      signal.throwIfAborted();
      return work(signal);
    });
    this.#queue = Promise.allSettled([earlier, outcome]).then(() => {});
    return outcome;
  }

  /** Rejects at once when one of the signals is aborted or the session is destroyed, even while a tool runs. */
  #abortably<Result>(
    signals: (AbortSignal | undefined)[],
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const call = new AbortController();
    const ended = new AbortController();
    return new Promise<Result>((resolve, reject) => {
      call.signal.addEventListener("abort", () => reject(call.signal.reason));
      for (const signal of [...signals, this.#life.signal]) {
        if (signal?.aborted) return call.abort(signal.reason);
        signal?.addEventListener("abort", () => call.abort(signal.reason), { signal: ended.signal });
      }
      work(call.signal).then(resolve, (cause) => reject(toDomError(cause, call.signal)));
    }).finally(() => ended.abort());
  }
}
