/** Who answers an engine's calls. With `shared` or `remote`, that changes while the engine lives. */

import type { Connection } from "./connection.js";
import { abortError, type SamebitError, toError } from "./error.js";
import type { EngineInfo } from "./options.js";
import type { Calls, EngineCalls } from "./protocol.js";

/** A call's last failure, and how many it has had in a row. */
export interface Setback {
  connection: Connection;
  error: SamebitError;
  count: number;
}

export interface Answerers {
  readonly info: EngineInfo;
  /** The load option `defaults`, if a request may move from one answerer to another. It then takes them along. */
  readonly travellingDefaults?: object;
  /** Waits for an answerer. It throws the setback's error, unless another try may get past that. */
  choose(signal: AbortSignal | undefined, setback?: Setback): Promise<Connection>;
  dispose(): Promise<void>;
}

/** Does `work` with one answerer after another. Work that has many steps brings where it is, and its failures so far. */
export async function persist<Result>(
  answerers: Answerers,
  signal: AbortSignal | undefined,
  work: (connection: Connection) => Promise<Result>,
  first?: Connection,
  tally: { failures: number } = { failures: 0 },
): Promise<Result> {
  let connection = first ?? (await answerers.choose(signal));
  while (true) {
    try {
      return await work(connection);
    } catch (cause) {
      connection = await answerers.choose(signal, { connection, error: toError(cause), count: ++tally.failures });
    }
  }
}

export function call<Method extends keyof EngineCalls>(
  answerers: Answerers,
  method: Method,
  args: Parameters<Calls[Method]>,
  signal?: AbortSignal,
): Promise<Awaited<ReturnType<Calls[Method]>>> {
  return persist(answerers, signal, (connection) => connection.call(method, args, signal));
}

/** Lets calls wait until their answerers' state has changed. */
export class Changes {
  readonly #waiting = new Set<() => void>();

  announce(): void {
    for (const wake of [...this.#waiting]) wake();
  }

  /** Resolves at the next change, or once `patienceMs` have passed. */
  async next(signal: AbortSignal | undefined, patienceMs?: number): Promise<void> {
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", wake);
        this.#waiting.delete(wake);
        resolve();
      };
      const timer = patienceMs === undefined ? undefined : setTimeout(wake, patienceMs);
      signal?.addEventListener("abort", wake);
      this.#waiting.add(wake);
      if (signal?.aborted) wake();
    });
    if (signal?.aborted) throw abortError(signal);
  }
}

/** Whether the model takes images, or that is not known yet. */
export function maySee({ info }: Answerers): boolean {
  // A server of an earlier release does not say.
  return info.answeredBy === "nobody" || info.inputs?.includes("image");
}
