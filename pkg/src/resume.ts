/** Lets a request go on with another answerer. src/request/resume.rs is the other side; docs/sharing.md has the format. */

const FIELD = "samebit_resume";
const OPENING_BRACE = 0x7b;
const CLOSING_BRACE = 0x7d;
/** White space, and the bytes of a byte order mark. */
const BLANKS = [0x20, 0x09, 0x0a, 0x0d, 0xef, 0xbb, 0xbf];

interface Chunk {
  model: string;
  choices: { index: number }[];
  prompt_progress?: unknown;
  timings?: unknown;
  [FIELD]?: { identity: string; token_ids: number[] };
}

/** How far one choice has come. */
interface Reach {
  chunks: number;
  tokens: number[];
}

/** The body is not parsed, since JS would round a large seed and reorder a schema's keys. */
function withField(body: Uint8Array, value: object): Uint8Array {
  const isText = (byte: number): boolean => !BLANKS.includes(byte);
  const start = body.findIndex(isText) + 1;
  // The engine refuses any other body.
  if (body[start - 1] !== OPENING_BRACE) return body;
  const rest = body.subarray(start);
  const comma = rest.find(isText) === CLOSING_BRACE ? "" : ",";
  const head = new TextEncoder().encode(`{"${FIELD}":${JSON.stringify(value)}${comma}`);
  const joined = new Uint8Array(head.length + rest.length);
  joined.set(head);
  joined.set(rest, head.length);
  return joined;
}

/** Every answerer makes the same chunks for a choice, so those that the reader already has are passed over by count. */
export class Resumption {
  readonly #pinned: { entropy: number; time: number; defaults: object };
  #identity: string | undefined;
  #model: string | undefined;
  /** By choice: the furthest of the earlier answerers, and the present one. */
  readonly #earlier: (Reach | undefined)[] = [];
  #present: (Reach | undefined)[] = [];
  /** Set once the reader has the stream's last chunk. */
  isComplete = false;

  constructor(defaults: object) {
    this.#pinned = { entropy: Math.floor(Math.random() * 2 ** 53), time: Math.floor(Date.now() / 1000), defaults };
  }

  /** The body for the next answerer. */
  begin(body: Uint8Array): Uint8Array {
    for (const [index, reach] of this.#present.entries()) {
      if (reach && reach.chunks >= (this.#earlier[index]?.chunks ?? 0)) this.#earlier[index] = reach;
    }
    this.#present = [];
    const answers = Array.from(this.#earlier, (reach) => reach?.tokens ?? []);
    return withField(body, { ...this.#pinned, identity: this.#identity, token_ids: answers });
  }

  /** Those of the present answerer's chunks that are new to the reader. */
  unseen(chunks: unknown[]): unknown[] {
    return (chunks as Chunk[]).flatMap(({ [FIELD]: trail, ...chunk }) => {
      this.#model ??= chunk.model;
      chunk.model = this.#model;
      if (chunk.timings) this.isComplete = true;
      if (chunk.prompt_progress) return this.#earlier.some((reach) => reach?.tokens.length) ? [] : [chunk];
      const index = chunk.choices[0]?.index;
      if (index === undefined) return [chunk];

      this.#identity ??= trail?.identity;
      this.#present[index] ??= { chunks: 0, tokens: [] };
      const reach = this.#present[index];
      reach.tokens.push(...(trail?.token_ids ?? []));
      reach.chunks++;
      if (reach.chunks > (this.#earlier[index]?.chunks ?? 0)) return [chunk];
      // Choices end in any order, so the totals may come with an end that the reader has seen.
      return chunk.timings ? [{ ...chunk, choices: [] }] : [];
    });
  }
}
