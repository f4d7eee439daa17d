/** Runs an engine in a worker of its own. Each build has its own script, since bundlers cannot split a worker's code. */

import { type ChooseBuild, obstacleToThreads, singleBuild } from "./builds.js";
import type { Start } from "./connection.js";
import { spawn } from "./spawn.js";

const WORKERS = {
  simd128: (): Worker => new Worker(new URL("./workers/simd128.js", import.meta.url), { type: "module" }),
  relaxed: (): Worker => new Worker(new URL("./workers/relaxed.js", import.meta.url), { type: "module" }),
  threads: (): Worker => new Worker(new URL("./workers/threads.js", import.meta.url), { type: "module" }),
};

function starter(build: keyof typeof WORKERS): Start {
  return (moved) => spawn(`workers/${build}.js`, WORKERS[build], moved);
}

export const inWorker: ChooseBuild = ({ route, threads, relaxedSimd }) => {
  const single = starter(singleBuild(relaxedSimd));
  if (threads === 1) return { start: single };
  const singleBecause = route === "gpu" ? "it was loaded for the GPU" : obstacleToThreads(relaxedSimd);
  return singleBecause ? { start: single, singleBecause } : { start: starter("threads") };
};
