/** All that it takes to load a model on this device, as data that can be compared and sent to a worker. */

import { type AssetUrls, absolute, assetUrls } from "./assets.js";
import { type ChooseBuild, defaultThreads } from "./builds.js";
import { Connection } from "./connection.js";
import { toError } from "./error.js";
import { toJson } from "./json.js";
import { environment, isNode } from "./node/builtins.js";
import type { LoadOptions, ModelSource } from "./options.js";
import type { NamedSources, Notice, Source } from "./protocol.js";
import { describe, describeAdapters } from "./source.js";

export interface Recipe extends ReturnType<ChooseBuild> {
  source: Source;
  adapters: NamedSources;
  mmproj: Source | undefined;
  /** The options that the wasm reads, as JSON in one order. */
  options: string;
  moved: AssetUrls;
}

export async function recipeOf(chooseBuild: ChooseBuild, source: ModelSource, options?: LoadOptions): Promise<Recipe> {
  const { onProgress, onEvent, signal, assets, shared, remote, remoteKey, adapters, mmproj, ...rest } = options ?? {};
  rest.threads ??= defaultThreads();
  // Only an exact device can go on with a server's answer.
  if (remote) rest.requireExact ??= true;
  if (isNode() && !rest.hub) {
    // A hub that the caller names does not get the token of another.
    rest.hub = environment("HF_ENDPOINT");
    rest.token ??= environment("HF_TOKEN");
  }
  if (typeof rest.hub === "string") rest.hub = absolute(rest.hub, "hub");
  const sorted = Object.entries(rest).sort(([one], [other]) => (one < other ? -1 : 1));
  const json = toJson(Object.fromEntries(sorted), "invalid_option");
  return {
    ...chooseBuild({ ...rest, ...(assets && { assets }) }),
    options: json,
    source: await describe(source),
    adapters: await describeAdapters(adapters),
    mmproj: mmproj == null ? undefined : await describe(mmproj),
    moved: assetUrls(assets),
  };
}

export function defaultsOf(recipe: Recipe): object {
  return JSON.parse(recipe.options).defaults ?? {};
}

/**
 * Starts the wasm, names the model to it, and does `work`, which gets the id of the model's entry in the cache.
 * The wasm is stopped if that fails.
 */
export async function withModel<Result>(
  recipe: Recipe,
  { signal, onNotice }: { signal?: AbortSignal | undefined; onNotice?: (notice: Notice) => void },
  work: (connection: Connection, entryId: string) => Promise<Result>,
): Promise<Result> {
  const connection = await Connection.open(recipe.start, recipe.moved, signal);
  connection.onNotice = onNotice;
  try {
    return await work(
      connection,
      await connection.call("name", [recipe.source, recipe.options, recipe.adapters, recipe.mmproj], signal),
    );
  } catch (cause) {
    connection.stop(toError(cause));
    throw cause;
  }
}

/** The same, for work that leaves no engine. */
export const brieflyWithModel: typeof withModel = (recipe, hooks, work) =>
  withModel(recipe, hooks, async (connection, entryId) => {
    const result = await work(connection, entryId);
    await connection.stop(toError("the work has ended"));
    return result;
  });
