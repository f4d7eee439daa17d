/** An engine that runs here, in a worker or in this thread. */

import type { Answerers } from "./answerers.js";
import type { Connection } from "./connection.js";
import { disposedError } from "./error.js";
import type { EngineInfo } from "./options.js";
import type { Notice, WasmInfo } from "./protocol.js";
import { type Recipe, withModel } from "./recipe.js";

export interface Running {
  connection: Connection;
  info: EngineInfo;
}

/** Loads a model. `onNotice` gets progress and events, and any later `info`. */
export type LoadHere = (recipe: Recipe, onNotice: (notice: Notice) => void, signal?: AbortSignal) => Promise<Answerers>;

export function startEngine(
  recipe: Recipe,
  onNotice: (notice: Notice) => void,
  signal?: AbortSignal,
): Promise<Running> {
  let isLoaded = false;
  const completed = (info: WasmInfo): EngineInfo => {
    const isSingle = info.route === "cpu" && recipe.singleBecause;
    const reason = isSingle ? `${info.reason}; it has one thread, since ${recipe.singleBecause}` : info.reason;
    return { ...info, reason, answeredBy: "device" };
  };
  const relay = (notice: Notice): void => {
    if ("event" in notice && notice.event.type === "recovered") {
      const info = completed(notice.event.info);
      if (isLoaded) onNotice({ info });
      onNotice({ event: { type: "recovered", info } });
    } else {
      onNotice("info" in notice ? { info: completed(notice.info) } : notice);
    }
  };
  return withModel(recipe, { signal, onNotice: relay }, async (connection) => {
    const info = completed(await connection.call("load", [], signal));
    isLoaded = true;
    return { connection, info };
  });
}

/** An engine for one caller. */
export const loadOwn: LoadHere = async (recipe, onNotice, signal) => {
  const keepInfo = (notice: Notice): void => {
    if ("info" in notice) running.info = notice.info;
    else onNotice(notice);
  };
  const running = await startEngine(recipe, keepInfo, signal);
  return {
    get info() {
      return running.info;
    },
    async choose(_signal, setback) {
      if (setback) throw setback.error;
      return running.connection;
    },
    dispose: () => running.connection.stop(disposedError()),
  };
};
