import { abortError, SamebitError, toError } from "./error.js";
import type { Answer, Call, Calls, Notice } from "./protocol.js";

/** A worker that is busy for longer is ended without its goodbye. */
const STOP_PATIENCE_MS = 1000;

/** Calls into an engine's worker. Once it has ended, every waiting and later call is rejected with the reason. */
export class Connection {
  readonly #worker: Worker;
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(error: SamebitError): void }>();
  #lastId = 0;
  #ended: SamebitError | undefined;
  #stopped: Promise<void> | undefined;

  constructor(worker: Worker, onNotice: (notice: Notice) => void) {
    this.#worker = worker;
    this.#worker.addEventListener("error", (event) => {
      event.preventDefault();
      this.end(toError(event.message ?? "its worker could not be started"));
    });
    this.#worker.addEventListener("message", ({ data }: MessageEvent<Answer>) => {
      if ("fatal" in data) this.end(new SamebitError(data.fatal));
      else if (!("id" in data)) this.#ended ?? onNotice(data);
      else if ("error" in data) this.#waiting.get(data.id)?.reject(new SamebitError(data.error));
      else this.#waiting.get(data.id)?.resolve(data.value);
    });
  }

  newId(): number {
    return ++this.#lastId;
  }

  /** `signal` ends the wait at once, however busy the worker is. */
  async call<Method extends keyof Calls>(
    method: Method,
    args: Parameters<Calls[Method]>,
    signal?: AbortSignal,
  ): Promise<Awaited<ReturnType<Calls[Method]>>> {
    if (signal?.aborted) throw abortError(signal);
    if (this.#ended) throw this.#ended;
    const id = this.newId();
    const abort = (): void => signal && this.#waiting.get(id)?.reject(abortError(signal));
    signal?.addEventListener("abort", abort);
    try {
      this.#worker.postMessage({ id, method, args } satisfies Call);
      const value = await new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
      return value as Awaited<ReturnType<Calls[Method]>>;
    } finally {
      this.#waiting.delete(id);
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
    this.#ended ??= reason;
    this.#worker.terminate();
    for (const { reject } of this.#waiting.values()) reject(this.#ended);
  }
}
