/** Node's modules, reached in a way that bundlers do not see. */

/** Electron's pages have Node's modules too, and are served better as pages. Deno's workers only look like those. */
export function isNode(): boolean {
  const isPage = Boolean(globalThis.location && globalThis.Worker) && !("Deno" in globalThis);
  return typeof globalThis.process?.getBuiltinModule === "function" && !isPage;
}

export const environment = (name: string): string | undefined => globalThis.process.env[name] || undefined;
export const fs = () => globalThis.process.getBuiltinModule("node:fs/promises");
export const os = () => globalThis.process.getBuiltinModule("node:os");
export const paths = () => globalThis.process.getBuiltinModule("node:path");
export const urls = () => globalThis.process.getBuiltinModule("node:url");
export const workerThreads = () => globalThis.process.getBuiltinModule("node:worker_threads");
