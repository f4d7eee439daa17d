import type { EngineInfo } from "./vendor/samebit/index.js";

export function size(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.round(bytes / 1e3)} kB`;
}

export const rate = (perSecond: number): string => perSecond.toFixed(perSecond < 1 ? 2 : perSecond < 100 ? 1 : 0);

export const figure = (number: number): string => number.toLocaleString("en");

export const count = (number: number, noun: string): string => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A float32's bits, in hexadecimal. */
export function bitsOf(float: number): string {
  const [bits = 0] = new Uint32Array(Float32Array.of(float).buffer);
  return bits.toString(16).padStart(8, "0");
}

/** A route's label in a report, such as `gpu-then-cpu`, as the page writes it. */
export function routeName(label: string): string {
  return label.replace(/-(then|for)-/, " $1 ").replace(/\b[gc]pu\b/g, (route) => route.toUpperCase());
}

export function device({ route, device, threads }: EngineInfo): string {
  return route === "cpu" ? `${device}, ${count(threads, "thread")}` : device;
}

/** The package's messages start in lower case and have no full stop. Some start with a name, which keeps its case. */
export const sentence = (text: string): string =>
  text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");
