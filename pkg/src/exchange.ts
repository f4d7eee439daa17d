import { type Answerers, persist } from "./answerers.js";
import type { Connection } from "./connection.js";
import type { PromptProgress } from "./openai.js";
import type { RequestKind } from "./protocol.js";
import { Resumption } from "./resume.js";

export interface Asked {
  kind: RequestKind;
  body: Uint8Array;
  wantsProgress: boolean;
}

/** One request, with whoever answers it at the time. */
export class Exchange {
  readonly #answerers: Answerers;
  readonly #asked: Asked;
  readonly #signal: AbortSignal;
  readonly #resumption: Resumption | undefined;
  /** Where the request is open. */
  #place: { connection: Connection; handle: number } | undefined;
  /** It counts failures until the reader gets a new chunk, since an answerer may repeat old ones and fail again. */
  readonly #tally = { failures: 0 };
  isStream = false;

  constructor(answerers: Answerers, asked: Asked, signal: AbortSignal) {
    this.#answerers = answerers;
    this.#asked = asked;
    this.#signal = signal;
    this.#resumption = answerers.travellingDefaults && new Resumption(answerers.travellingDefaults);
  }

  async open(): Promise<void> {
    await this.#persist(async () => {});
  }

  /** The whole reply; or of a stream at least one chunk, and none at its end. */
  async read(onProgress: (progress: PromptProgress) => void): Promise<unknown> {
    const readOnce = (): Promise<unknown> =>
      this.#persist(async (connection, handle) => {
        connection.progressListeners.set(handle, onProgress);
        try {
          return await connection.call("read", [handle], this.#signal);
        } finally {
          connection.progressListeners.delete(handle);
        }
      });
    if (!this.isStream || !this.#resumption) return readOnce();
    while (!this.#resumption.isComplete) {
      const chunks = (await readOnce()) as unknown[];
      const unseen = this.#resumption.unseen(chunks);
      if (unseen.length > 0 || chunks.length === 0) {
        this.#tally.failures = 0;
        return unseen;
      }
    }
    return [];
  }

  close(): void {
    // A worker that has ended holds nothing to close.
    this.#place?.connection.call("close", [this.#place.handle]).catch(() => {});
    this.#place = undefined;
  }

  /** Does `work` where the request is open, and opens it with the next answerer whenever that fails. */
  #persist<Result>(work: (connection: Connection, handle: number) => Promise<Result>): Promise<Result> {
    const attempt = async (connection: Connection): Promise<Result> => {
      try {
        return await work(connection, this.#place?.handle ?? (await this.#send(connection)));
      } catch (error) {
        this.close();
        throw error;
      }
    };
    return persist(this.#answerers, this.#signal, attempt, this.#place?.connection, this.#tally);
  }

  async #send(connection: Connection): Promise<number> {
    const { kind, body, wantsProgress } = this.#asked;
    const handle = connection.newId();
    this.#place = { connection, handle };
    const sent = this.#resumption?.begin(body) ?? body;
    this.isStream = await connection.call("create", [handle, kind, sent, wantsProgress], this.#signal);
    return handle;
  }
}
