import { absolute, assetUrls } from "./assets.js";
import { type ChooseBuild, defaultThreads } from "./builds.js";
import { Connection } from "./connection.js";
import { type Engine, makeEngine } from "./engine.js";
import { toError } from "./error.js";
import { toJson } from "./json.js";
import { environment, isNode } from "./node/builtins.js";
import type { EngineEvent, EngineInfo, LoadOptions, ModelSource } from "./options.js";
import { describe } from "./source.js";

export async function loadWith(chooseBuild: ChooseBuild, source: ModelSource, options?: LoadOptions): Promise<Engine> {
  const { onProgress, onEvent = warn, signal, assets, ...rest } = options ?? {};
  let connection: Connection | undefined;
  try {
    rest.threads ??= defaultThreads();
    if (isNode() && !rest.hub) {
      // A hub that the caller names does not get the token of another.
      [rest.hub, rest.token] = [environment("HF_ENDPOINT"), rest.token ?? environment("HF_TOKEN")];
    }
    if (typeof rest.hub === "string") rest.hub = absolute(rest.hub, "hub");
    const [json, described] = [toJson(rest, "invalid_option"), await describe(source)];
    const { start, singleBecause } = chooseBuild(rest);
    let info: EngineInfo;
    const setInfo = (latest: EngineInfo): void => {
      info = latest;
      if (info.route === "cpu" && singleBecause) info.reason += `; it has one thread, since ${singleBecause}`;
    };
    connection = await Connection.open(start, assetUrls(assets), signal);
    connection.onNotice = (notice) => {
      if ("progress" in notice) return onProgress?.(notice.progress);
      if ("info" in notice) return setInfo(notice.info);
      if (notice.event.type === "recovered") setInfo(notice.event.info);
      onEvent?.(notice.event);
    };
    setInfo(await connection.call("load", [described, json], signal));
    return makeEngine(connection, () => info);
  } catch (cause) {
    const error = toError(cause);
    connection?.stop(error);
    throw error;
  }
}

function warn(event: EngineEvent): void {
  if (event.type === "not_cached") console.warn(`samebit: ${event.message}`);
}
