// wasm-bindgen ends each import's name with a hash, which gzip cannot shrink. This puts a small number of the same length
// in its place, in the glue and the wasm of the given folder, so that nothing in the wasm moves.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** @type {Map<string, string>} */
const names = new Map();
/** @type {Map<string, number>} */
const counts = new Map();

/** @type {(name: string, stem: string) => string} */
function renumber(name, stem) {
  const count = counts.get(stem) ?? 0;
  const renamed = names.get(name) ?? stem + String(count).padStart(16, "0");
  if (!names.has(name)) counts.set(stem, count + 1);
  names.set(name, renamed);
  return renamed;
}

for (const file of ["samebit.js", "samebit_bg.wasm"]) {
  const path = join(process.argv[2] ?? "", file);
  writeFileSync(path, readFileSync(path, "latin1").replace(/(__wbg_\w+?_)[0-9a-f]{16}/g, renumber), "latin1");
}
