import type { ChooseBuild } from "./builds.js";
import { loadOwn } from "./device.js";
import { type Engine, makeEngine } from "./engine.js";
import { invalid, toError } from "./error.js";
import { listenerOf } from "./listener.js";
import type { LoadOptions, ModelSource } from "./options.js";
import { recipeOf } from "./recipe.js";
import { loadWithRemote } from "./remote/handover.js";
import { RemoteServer } from "./remote/server.js";
import { loadShared } from "./shared/member.js";

export async function loadWith(chooseBuild: ChooseBuild, source: ModelSource, options?: LoadOptions): Promise<Engine> {
  const { shared, remote, remoteKey, signal } = options ?? {};
  try {
    if (typeof (shared ?? false) !== "boolean")
      throw invalid("invalid_option", "shared must be true or false", "shared");
    const server = remote === undefined || remote === null ? undefined : new RemoteServer(remote, remoteKey);
    const recipe = await recipeOf(chooseBuild, source, options);
    const onNotice = listenerOf(options);
    if (server)
      return makeEngine(await loadWithRemote({ recipe, server, isShared: shared === true, onNotice }, signal));
    return makeEngine(await (shared ? loadShared : loadOwn)(recipe, onNotice, signal));
  } catch (cause) {
    throw toError(cause);
  }
}
