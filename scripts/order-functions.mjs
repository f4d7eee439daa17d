// Names a wasm module's functions so that sorting by name puts similar ones within reach of gzip's window. That saves a
// twelfth of what a page fetches, and changes no code: order-functions.mjs FILE FUNCTION_COUNT, imports included.

import { appendFileSync, readFileSync } from "node:fs";

const CODE_SECTION = 10;
/** Functions are alike as far as they share runs of so many bytes. */
const RUN_BYTES = 5;
/** A run that more functions have says little about any of them. */
const MAX_OWNERS = 100;
/** The next function is the one most like the last so many bytes. */
const WINDOW_BYTES = 16_000;

/** @param {Buffer} wasm */
function bodiesOf(wasm) {
  let at = 8;
  const readNumber = () => {
    let number = 0;
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      byte = wasm.readUInt8(at++);
      number |= (byte & 127) << shift;
    }
    return number;
  };
  const readSized = () => {
    const length = readNumber();
    at += length;
    return wasm.subarray(at - length, at);
  };
  while (readNumber() !== CODE_SECTION) readSized();
  readNumber();
  return Array.from({ length: readNumber() }, readSized);
}

/**
 * Returns the bodies' indices, in their new order.
 * @param {Buffer[]} bodies
 */
function order(bodies) {
  /** @typedef {{ owners: { shared: number }[], inWindow: number }} Run */
  /** @type {Map<number, Run>} */
  const known = new Map();
  const functions = bodies.map((body, index) => {
    const own = { index, length: body.length, runs: /** @type {Run[]} */ ([]), shared: 0 };
    for (let at = 0; at + RUN_BYTES <= body.length; at++) {
      const key = body.readUIntLE(at, RUN_BYTES);
      const run = known.get(key) ?? { owners: [], inWindow: 0 };
      known.set(key, run);
      if (run.owners.at(-1) === own) continue;
      run.owners.push(own);
      own.runs.push(run);
    }
    return own;
  });
  /** @type {(runs: Run[], change: 1 | -1) => void} */
  const moveWindow = (runs, change) => {
    for (const run of runs) {
      const flips = run.inWindow === 0 || run.inWindow + change === 0;
      run.inWindow += change;
      if (flips && run.owners.length <= MAX_OWNERS) for (const owner of run.owners) owner.shared += change;
    }
  };
  /** @type {(candidate: (typeof functions)[number]) => number} */
  const likeness = ({ shared, runs }) => shared / (runs.length + 10);

  const indices = [];
  const window = [];
  let windowBytes = 0;
  while (functions.length > 0) {
    const next = functions.reduce((best, other) => (likeness(other) > likeness(best) ? other : best));
    functions.splice(functions.indexOf(next), 1);
    indices.push(next.index);
    while (windowBytes + next.length > WINDOW_BYTES && window[0]) {
      moveWindow(window[0].runs, -1);
      windowBytes -= window[0].length;
      window.shift();
    }
    moveWindow(next.runs, 1);
    windowBytes += next.length;
    window.push(next);
  }
  return indices;
}

/** @type {(number: number) => number[]} */
const leb128 = (number) => (number < 128 ? [number] : [(number & 127) | 128, ...leb128(number >> 7)]);
/** @type {(bytes: Iterable<number> & { length: number }) => number[]} */
const sized = (bytes) => [...leb128(bytes.length), ...bytes];

const [path = "", functionCount] = process.argv.slice(2);
const bodies = bodiesOf(readFileSync(path));
const imports = Number(functionCount) - bodies.length;
const indices = order(bodies);
const names = bodies.flatMap((_, index) => {
  const name = String(indices.indexOf(index)).padStart(6, "0");
  return [...leb128(imports + index), ...sized(Buffer.from(name))];
});
// The custom section "name", with its subsection 1, of functions.
const section = [...sized(Buffer.from("name")), 1, ...sized([...leb128(bodies.length), ...names])];
appendFileSync(path, Buffer.from([0, ...sized(section)]));
