import type { ChooseBuild } from "./builds.js";
import { type CacheEntry, list, removeAll } from "./entries.js";
import { toError } from "./error.js";
import { listenerOf } from "./listener.js";
import type { LoadOptions, ModelSource } from "./options.js";
import { brieflyWithModel, recipeOf } from "./recipe.js";

export type { CacheEntry };

/** As for `load`. Without `hub`, a name stands for its entries from any hub. */
export type CacheOptions = Pick<LoadOptions, "hub" | "assets">;
export type DownloadOptions = Pick<
  LoadOptions,
  "adapters" | "inputs" | "mmproj" | "hub" | "token" | "assets" | "onProgress" | "onEvent" | "signal"
> & {
  /** `"update"` first asks the server for newer files. */
  cache?: true | "update";
};

/** The models that this origin, or in Node this user, has stored. */
export interface ModelCache {
  /** Empty where the page has no storage. */
  list(): Promise<CacheEntry[]>;
  /** Whether `load` would need no network. */
  has(source: ModelSource, options?: CacheOptions): Promise<boolean>;
  /** Stores a model without loading it. Rejects with `storage_failed` if there is no place for it. */
  download(source: string | URL, options?: DownloadOptions): Promise<void>;
  /**
   * Takes a source, or an entry's `id` or `model`, and says whether there was such an entry. A `model` deletes all that
   * have it. Rejects with `cache_busy` while one is in use.
   */
  delete(source: string | URL, options?: CacheOptions): Promise<boolean>;
  /** Deletes all that is not in use, and then rejects with `cache_busy` if anything is. */
  clear(): Promise<void>;
}

export function cacheWith(chooseBuild: ChooseBuild): ModelCache {
  /** A source has many spellings, which only the wasm knows. It is asked unless an entry has this very one. */
  async function entriesOf(source: ModelSource, entries: CacheEntry[], options?: CacheOptions): Promise<CacheEntry[]> {
    if (entries.length === 0) return [];
    try {
      const recipe = await recipeOf(chooseBuild, source, { ...options, threads: 1 });
      if (!("name" in recipe.source)) return [];
      const { name } = recipe.source;
      const spelt = entries.filter((entry) => entry.source === name);
      if (spelt.length > 0 && !options?.hub) return spelt;
      return await brieflyWithModel(recipe, {}, async (_, id) => entries.filter((entry) => entry.id === id));
    } catch {
      // What could not be loaded has no entry.
      return [];
    }
  }

  return {
    list,
    has: async (source, options) => (await entriesOf(source, await list(), options)).some((entry) => entry.complete),
    async download(source, options) {
      const signal = options?.signal;
      try {
        const recipe = await recipeOf(chooseBuild, source, { ...options, threads: 1 });
        // The rejection tells of storage that fails, so no warning has to.
        const onNotice = listenerOf({ onEvent: () => {}, ...options });
        await brieflyWithModel(recipe, { signal, onNotice }, (connection) => connection.call("download", [], signal));
      } catch (cause) {
        throw toError(cause);
      }
    },
    async delete(source, options) {
      const entries = await list();
      const named = entries.filter(({ id, model }) => id === source || (model === source && !options?.hub));
      return removeAll(named.length > 0 ? named : await entriesOf(source, entries, options));
    },
    clear: async () => void (await removeAll(await list())),
  };
}
