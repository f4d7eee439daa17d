/** What a digest covers of a token. */
interface Scored {
  id: number | null;
  logprob: number;
  top?: Scored[];
}

/** How a digest is written. */
export const DIGEST = /\b[0-9a-f]{4}(?:-[0-9a-f]{4}){3}\b/i;

/**
 * 64 bits of FNV-1a over each token's id and logprob bits, and its alternatives'. It guards against accidents only, and
 * unlike `crypto.subtle` it works on an insecure origin too.
 */
export function digest(answers: Scored[][]): string {
  const word = new DataView(new ArrayBuffer(8));
  let hash = 0xcbf29ce484222325n;
  const add = (whole: number, float: number): void => {
    word.setInt32(0, whole, true);
    word.setFloat32(4, float, true);
    for (const byte of new Uint8Array(word.buffer)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  };
  for (const answer of answers) {
    add(answer.length, 0);
    for (const { id, logprob } of answer.flatMap((token) => [token, ...(token.top ?? [])])) add(id ?? -1, logprob);
  }
  return hash
    .toString(16)
    .padStart(16, "0")
    .replace(/.{4}(?=.)/g, "$&-");
}
