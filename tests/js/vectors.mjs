// sentence-transformers' vectors, and how to compare with them.

import { readFile } from "node:fs/promises";
import { downloaded } from "./routes.mjs";

export const EMBEDDINGS = "/v1/embeddings";
export const RERANK = "/v1/rerank";
export const MINILM = downloaded("sentence-transformers/all-MiniLM-L6-v2");
export const MINILM_CASES = JSON.parse(await readFile("tests/fixtures/embeddings-minilm.json"));
export const TINY_CASES = JSON.parse(await readFile("tests/fixtures/embeddings-tiny.json"));

export const textsOf = (cases) => cases.map(({ text }) => text);
export const floats = (base64) => [...new Float32Array(Uint8Array.from(Buffer.from(base64, "base64")).buffer)];
export const length = (vector) => Math.hypot(...vector);

export function cosine(a, b) {
  if (a.length !== b.length) return Number.NaN;
  return a.reduce((sum, value, at) => sum + value * b[at], 0) / length(a) / length(b);
}

/** The lowest cosine between a reply's `data` and the cases' vectors. */
export const worstCosine = (data, cases) =>
  Math.min(...cases.map(({ vector }, at) => cosine(data[at].embedding, floats(vector))));
