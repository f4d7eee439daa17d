import type { ChooseBuild } from "./builds.js";
import { findEntry } from "./entries.js";
import { SamebitError, toError } from "./error.js";
import { listenerOf } from "./listener.js";
import type { Inspection, LoadOptions, ModelSource } from "./options.js";
import { brieflyWithModel, recipeOf } from "./recipe.js";

export async function inspectWith(
  chooseBuild: ChooseBuild,
  source: ModelSource,
  options?: LoadOptions,
): Promise<Inspection> {
  const signal = options?.signal;
  try {
    const recipe = await recipeOf(chooseBuild, source, options);
    return await brieflyWithModel(recipe, { signal, onNotice: listenerOf(options) }, async (connection, entryId) => {
      const entry = options?.cache === false ? undefined : await findEntry(entryId);
      const { missingTowerBytes, ...found } = await connection.call("inspect", [entry?.complete === true], signal);
      const cachedBytes = entry?.complete
        ? found.downloadBytes - missingTowerBytes
        : Math.min(entry?.bytes ?? 0, found.downloadBytes);
      return { ...found, runs: !found.error, error: found.error && new SamebitError(found.error), cachedBytes };
    });
  } catch (cause) {
    const error = toError(cause);
    if (error.code === "aborted") throw error;
    const unknown = { kind: null, inputs: [], contextLength: 0, memory: null, route: null };
    return { runs: false, error, ...unknown, downloadBytes: 0, cachedBytes: 0 };
  }
}
