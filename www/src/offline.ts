// Tells a page that has gone offline from other failures to fetch.

import { PageError } from "./errors.js";
import { SamebitError } from "./vendor/samebit/index.js";

const PATIENCE_MS = 5000;

/** `navigator.onLine` stays true on a network that leads nowhere, so the page's own server is asked. */
function canReachServer(): Promise<boolean> {
  const asked = fetch(location.href, { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  return asked.then(Boolean, () => false);
}

/** Returns `error` itself, unless it comes of being offline. */
export async function blameOffline(error: unknown): Promise<unknown> {
  const cause = error instanceof PageError ? error.cause : error;
  const isFetchFailure = cause instanceof SamebitError && cause.code === "read_failed";
  if (!isFetchFailure || (await canReachServer())) return error;
  return new PageError(
    "This page is offline. It fetches its engine from its server, even for a cached model.",
    "Go back online, and try again. Your cached models are kept.",
  );
}
