import type { AssetUrls } from "./assets.js";
import { abortError, invalid, SamebitError, toError } from "./error.js";
import type { PromptProgress } from "./openai.js";
import type { Answer, Call, Calls, Notice } from "./protocol.js";
import type { Peer } from "./spawn.js";

export type Start = (moved: AssetUrls) => Promise<Peer<Answer>>;

/** A worker that is busy for longer is ended without its goodbye. */
const STOP_PATIENCE_MS = 1000;

/** Calls into an engine's server. Once it has ended, every waiting and later call is rejected with the reason. */
export class Connection {
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(error: SamebitError): void }>();
  #peer: Peer<Answer> | undefined;
  #lastId = 0;
  #ended: SamebitError | undefined;
  #stopped: Promise<void> | undefined;
  onNotice: ((notice: Notice) => void) | undefined;
  /** Is called once, before any waiting call is rejected. */
  onEnd: ((reason: SamebitError) => void) | undefined;
  /** By a request's handle. */
  readonly progressListeners = new Map<number, (progress: PromptProgress) => void>();

  /** Resolves once the wasm is running. */
  static async open(start: Start, moved: AssetUrls, signal: AbortSignal | undefined): Promise<Connection> {
    const connection = new Connection();
    const send = (call: Call): void =>
      void start(moved).then(
        (peer) => connection.#attach(peer, call),
        (cause) => connection.end(toError(cause)),
      );
    try {
      await connection.#exchange("start", [moved], signal, send);
      return connection;
    } catch (cause) {
      connection.end(toError(cause));
      throw cause;
    }
  }

  /** To an engine that is already running. */
  static over(peer: Peer<Answer>): Connection {
    const connection = new Connection();
    connection.#attach(peer);
    return connection;
  }

  #attach(peer: Peer<Answer>, first?: Call): void {
    this.#peer = peer;
    peer.onError = (cause) => this.end(toError(cause));
    peer.onMessage = (data) => {
      if ("fatal" in data) this.end(new SamebitError(data.fatal));
      else if ("handle" in data) this.#ended ?? this.progressListeners.get(data.handle)?.(data.prompt);
      else if (!("id" in data)) this.#ended ?? this.onNotice?.(data);
      else if ("error" in data) this.#waiting.get(data.id)?.reject(new SamebitError(data.error));
      else this.#waiting.get(data.id)?.resolve(data.value);
    };
    if (this.#ended) this.end(this.#ended);
    else if (first) peer.post(first);
  }

  newId(): number {
    return ++this.#lastId;
  }

  /** `signal` ends the wait at once, however busy the worker is. */
  call<Method extends keyof Calls>(
    method: Method,
    args: Parameters<Calls[Method]>,
    signal?: AbortSignal,
  ): Promise<Awaited<ReturnType<Calls[Method]>>> {
    const send = (call: Call): void => {
      try {
        this.#peer?.post(call);
      } catch (cause) {
        throw invalid("invalid_option", `this cannot be sent to a worker (${cause}); in Node, give the file's path`);
      }
    };
    return this.#exchange(method, args, signal, send) as Promise<Awaited<ReturnType<Calls[Method]>>>;
  }

  async #exchange(
    method: keyof Calls,
    args: unknown[],
    signal: AbortSignal | undefined,
    send: (call: Call) => void,
  ): Promise<unknown> {
    if (signal?.aborted) throw abortError(signal);
    if (this.#ended) throw this.#ended;
    const id = this.newId();
    const abort = (): void => signal && this.#waiting.get(id)?.reject(abortError(signal));
    signal?.addEventListener("abort", abort);
    try {
      send({ id, method, args });
      this.#peer?.keepAlive?.(true);
      return await new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
    } finally {
      this.#waiting.delete(id);
      this.#peer?.keepAlive?.(this.#waiting.size > 0);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** Gives the worker a moment to destroy what it has on the GPU, which ending it would leave to the browser's time. */
  stop(reason: SamebitError): Promise<void> {
    if (this.#ended) return this.#stopped ?? Promise.resolve();
    for (const { reject } of this.#waiting.values()) reject(reason);
    const end = (): void => this.end(reason);
    this.#stopped = this.call("stop", [], AbortSignal.timeout(STOP_PATIENCE_MS)).then(end, end);
    this.#ended = reason;
    return this.#stopped;
  }

  /** Ending the worker frees its memory, and ends its threads. */
  end(reason: SamebitError): void {
    if (!this.#ended) {
      this.#ended = reason;
      this.onEnd?.(reason);
    }
    this.#peer?.terminate();
    this.#peer = undefined;
    for (const { reject } of this.#waiting.values()) reject(this.#ended);
  }
}
