import type { EngineInfo } from "./vendor/samebit/index.js";

export function size(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.round(bytes / 1e3)} kB`;
}

export const rate = (perSecond: number): string => perSecond.toFixed(perSecond < 1 ? 2 : perSecond < 100 ? 1 : 0);

export const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? "" : "s"}`;

export function device({ route, device, threads }: EngineInfo): string {
  return route === "cpu" ? `${device}, ${count(threads, "thread")}` : device;
}

/** The package's messages start in lower case and have no full stop. Some start with a name, which keeps its case. */
export const sentence = (text: string): string =>
  text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/(?<![.?!])$/, ".");
