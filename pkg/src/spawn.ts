/** Starts one of the package's workers, in a browser or in Node. */

import type { Transferable } from "node:worker_threads";
import { type AssetUrls, cannotLoad, unbundledUrl } from "./assets.js";
import { isNode, workerThreads } from "./node/builtins.js";
import type { AssetFile } from "./options.js";

/** The other end of some messages. */
export interface Peer<Received> {
  post(message: unknown, ports?: MessagePort[]): void;
  terminate(): void;
  /** Whether it keeps a Node process from exiting. */
  keepAlive?(isBusy: boolean): void;
  onMessage?(message: Received): void;
  onError?(cause: unknown): void;
}

/** A worker's first message, which tells that its script has been loaded. */
const READY = "ready";

/** Each resolves once the worker is ready. */
function inNode<Received>(url: string): Promise<Peer<Received>> {
  return new Promise((resolve, reject) => {
    // A worker refuses some of its process's flags, such as --input-type.
    const worker = new (workerThreads().Worker)(new URL(url), { execArgv: [] });
    const peer: Peer<Received> = {
      // Node has a type of its own for the same ports.
      post: (message, ports) => worker.postMessage(message, ports as Transferable[] | undefined),
      terminate: () => void worker.terminate(),
      keepAlive: (isBusy) => (isBusy ? worker.ref() : worker.unref()),
    };
    worker.on("message", (data) => (data === READY ? resolve(peer) : peer.onMessage?.(data)));
    worker.on("error", (cause) => (peer.onError ?? reject)(cause));
  });
}

function inBrowser<Received>(start: () => Worker): Promise<Peer<Received>> {
  return new Promise((resolve, reject) => {
    const worker = start();
    const peer: Peer<Received> = {
      post: (message, ports = []) => worker.postMessage(message, ports),
      terminate: () => worker.terminate(),
    };
    worker.addEventListener("message", ({ data }) => (data === READY ? resolve(peer) : peer.onMessage?.(data)));
    worker.addEventListener("error", (event) => {
      event.preventDefault();
      if (!peer.onError) worker.terminate();
      (peer.onError ?? reject)(event.message ?? "the browser gave no reason");
    });
  });
}

const isForeign = (url: string): boolean => url.startsWith("http") && new URL(url).origin !== globalThis.origin;

/** A worker's script has to be of its page's origin, but may import from another. */
async function fromUrl<Received>(url: string): Promise<Peer<Received>> {
  const start = (script: string) => inBrowser<Received>(() => new Worker(script, { type: "module" }));
  if (!isForeign(url)) return start(url);
  const stub = URL.createObjectURL(new Blob([`import ${JSON.stringify(url)};`], { type: "text/javascript" }));
  return start(stub).finally(() => URL.revokeObjectURL(stub));
}

/** `bundled` has to be written as `new Worker(new URL("…", import.meta.url), …)` for bundlers to take the script along. */
export async function spawn<Received>(
  file: AssetFile,
  bundled: () => Worker,
  moved: AssetUrls,
): Promise<Peer<Received>> {
  const url = moved[file] ?? unbundledUrl(file);
  try {
    if (isNode() && !url) throw "it has been bundled; in Node, keep the package out of the bundle";
    if (isNode() && url) return await inNode(url);
    if (!globalThis.Worker) throw 'there is no Worker here; import from "samebit/inline", or use Node 20.16 or later';
    return await (url && (moved[file] || isForeign(url)) ? fromUrl(url) : inBrowser(bundled));
  } catch (cause) {
    throw cannotLoad(moved[file] ?? `samebit's ${file}`, cause);
  }
}

const parent = (): MessagePort => (isNode() ? workerThreads().parentPort : globalThis) as unknown as MessagePort;

/** In a worker: posts to whoever has spawned it. */
export function postToParent(message: unknown, ports: MessagePort[] = []): void {
  parent().postMessage(message, ports);
}

/** In a worker: listens to whoever has spawned it, and tells them so. */
export function listenToParent<Received>(onMessage: (message: Received) => void): void {
  parent().addEventListener("message", ({ data }) => onMessage(data));
  postToParent(READY);
}
