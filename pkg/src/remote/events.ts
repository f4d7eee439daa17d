import type { ErrorFields } from "../error.js";

/** The server writes a comment every 15 s, so this is a connection that has died. */
const SILENCE_MS = 45_000;

/** Reads the chunks of a reply that the server streams. It writes each as one line. */
export class EventReader {
  readonly #reader: ReadableStreamDefaultReader<string>;
  readonly #toError: (error: ErrorFields) => Error;
  #partialLine = "";
  /** Is due after the chunks before it. */
  #ending: "done" | ErrorFields | undefined;

  constructor(body: ReadableStream<Uint8Array<ArrayBuffer>>, toError: (error: ErrorFields) => Error) {
    this.#reader = body.pipeThrough(new TextDecoderStream()).getReader();
    this.#toError = toError;
  }

  /** At least one chunk, or none at the end. */
  async next(): Promise<unknown[]> {
    const chunks: unknown[] = [];
    while (chunks.length === 0) {
      if (this.#ending === "done") break;
      if (this.#ending) throw this.#toError(this.#ending);
      const timer = setTimeout(() => this.#reader.cancel(), SILENCE_MS);
      const { value } = await this.#reader.read().finally(() => clearTimeout(timer));
      if (value === undefined) throw "its stream broke off";
      const lines = (this.#partialLine + value).split("\n");
      this.#partialLine = lines.pop() ?? "";
      for (const line of lines.filter((line) => line.startsWith("data:"))) {
        const data = line.slice("data:".length).trim();
        if (data === "[DONE]") this.#ending = "done";
        else if (data.startsWith('{"error"')) this.#ending = JSON.parse(data).error;
        else chunks.push(JSON.parse(data));
      }
    }
    return chunks;
  }
}
