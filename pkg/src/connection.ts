import { abortError, SamebitError, toError } from "./error.js";
import type { Progress } from "./options.js";
import type { Answer, Call, Calls } from "./protocol.js";

/** Calls into an engine's worker. Once it has ended, every waiting and later call is rejected with the reason. */
export class Connection {
  readonly #worker: Worker;
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(error: SamebitError): void }>();
  #lastId = 0;
  #ended: SamebitError | undefined;

  constructor(worker: Worker, onProgress: ((progress: Progress) => void) | undefined) {
    this.#worker = worker;
    this.#worker.addEventListener("error", (event) => {
      event.preventDefault();
      this.end(toError(event.message ?? "its worker could not be started"));
    });
    this.#worker.addEventListener("message", ({ data }: MessageEvent<Answer>) => {
      if (this.#ended) return;
      if ("progress" in data) onProgress?.(data.progress);
      else if ("fatal" in data) this.end(new SamebitError(data.fatal));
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

  /** Ending the worker frees its memory and its GPU device. */
  end(reason: SamebitError): void {
    this.#ended ??= reason;
    this.#worker.terminate();
    for (const { reject } of this.#waiting.values()) reject(this.#ended);
  }
}
