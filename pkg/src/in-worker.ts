/** Runs an engine in a worker of its own. Each build has its own script, since bundlers cannot split a worker's code. */

import { type AssetUrls, assetUrls } from "./assets.js";
import { type ChooseBuild, obstacleToThreads, singleBuild } from "./builds.js";
import type { Start } from "./connection.js";
import type { AssetFile, LoadOptions } from "./options.js";
import { type Peer, spawn } from "./spawn.js";
import { withThreads } from "./threads.js";

const WORKERS = {
  simd128: (): Worker => new Worker(new URL("./workers/simd128.js", import.meta.url), { type: "module" }),
  relaxed: (): Worker => new Worker(new URL("./workers/relaxed.js", import.meta.url), { type: "module" }),
  threads: (): Worker => new Worker(new URL("./workers/threads.js", import.meta.url), { type: "module" }),
  "simd128-threads": (): Worker =>
    new Worker(new URL("./workers/simd128-threads.js", import.meta.url), { type: "module" }),
  thread: (): Worker => new Worker(new URL("./workers/thread.js", import.meta.url), { type: "module" }),
  "simd128-thread": (): Worker =>
    new Worker(new URL("./workers/simd128-thread.js", import.meta.url), { type: "module" }),
};

type Script = keyof typeof WORKERS;

function spawnScript<Received>(script: Script, moved: AssetUrls): Promise<Peer<Received>> {
  return spawn(`workers/${script}.js`, WORKERS[script], moved);
}

function starter(engine: Script): Start {
  return (moved) => spawnScript(engine, moved);
}

function starterWithThreads(engine: Script, thread: Script): Start {
  return async (moved) => withThreads(await spawnScript(engine, moved), () => spawnScript(thread, moved));
}

/** An `assets` function may list the files one by one, and leave out those of simd128-threads. */
function obstacleInAssets(assets: LoadOptions["assets"]): string | undefined {
  const moved = assetUrls(assets);
  const lacks = (single: AssetFile, threaded: AssetFile): boolean => single in moved && !(threaded in moved);
  const isLeftOut =
    lacks("workers/simd128.js", "workers/simd128-threads.js") ||
    lacks("wasm/simd128/samebit_bg.wasm", "wasm/simd128-threads/samebit_bg.wasm");
  return isLeftOut ? "assets gives no URL for the files of simd128-threads" : undefined;
}

export const inWorker: ChooseBuild = ({ route, threads, relaxedSimd, assets }) => {
  const single = singleBuild(relaxedSimd);
  if (threads === 1) return { start: starter(single) };
  const obstacle = route === "gpu" ? "it was loaded for the GPU" : obstacleToThreads();
  const singleBecause = obstacle ?? (single === "simd128" ? obstacleInAssets(assets) : undefined);
  if (singleBecause) return { start: starter(single), singleBecause };
  if (single === "relaxed") return { start: starterWithThreads("threads", "thread") };
  return { start: starterWithThreads("simd128-threads", "simd128-thread") };
};
