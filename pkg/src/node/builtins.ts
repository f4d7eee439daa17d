/** Node's modules, reached in a way that bundlers do not see. */

/** Electron's pages have Node's modules too, and are served better as pages. */
export function isNode(): boolean {
  return typeof globalThis.process?.getBuiltinModule === "function" && !(globalThis.location && globalThis.Worker);
}

export const environment = (name: string): string | undefined => globalThis.process.env[name] || undefined;
export const fs = () => globalThis.process.getBuiltinModule("node:fs/promises");
export const os = () => globalThis.process.getBuiltinModule("node:os");
export const paths = () => globalThis.process.getBuiltinModule("node:path");
export const urls = () => globalThis.process.getBuiltinModule("node:url");
export const workerThreads = () => globalThis.process.getBuiltinModule("node:worker_threads");
