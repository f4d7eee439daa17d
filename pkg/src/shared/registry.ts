/** Finds a recipe's share, for every copy of this package that a page has imported. */

import type { Recipe } from "../recipe.js";
import { BUILD } from "../wasm/build.js";
import { takePart } from "./election.js";
import { Share } from "./share.js";

/** After a deployment, an old tab's engine must not answer a new tab's requests. */
const VERSION = `samebit ${BUILD}`;

interface Registry {
  shares: Map<string, Share>;
  /** Names and sizes would not show that two files are the same, so a `Blob` equals only itself. */
  blobIds: WeakMap<Blob, number>;
}

export function shareOf(recipe: Recipe): Share {
  const holder = globalThis as { [key: symbol]: Registry | undefined };
  const registry = holder[Symbol.for(VERSION)] ?? { shares: new Map<string, Share>(), blobIds: new WeakMap() };
  holder[Symbol.for(VERSION)] = registry;
  const { shares, blobIds } = registry;
  const sources = [
    recipe.source,
    ...recipe.adapters.map(([, source]) => source),
    ...(recipe.mmproj ? [recipe.mmproj] : []),
  ];
  const blobs = sources.flatMap((source) => ("blobs" in source ? source.blobs : []));
  for (const blob of blobs) blobIds.set(blob, blobIds.get(blob) ?? Math.random());
  const key = JSON.stringify([
    VERSION,
    recipe.source,
    recipe.adapters,
    recipe.mmproj,
    blobs.map((blob) => blobIds.get(blob)),
    recipe.options,
  ]);

  const known = shares.get(key);
  if (known) return known;
  const share = new Share();
  shares.set(key, share);
  share.closed.addEventListener("abort", () => shares.delete(key));
  share.freed = takePart(share, recipe, key);
  return share;
}
