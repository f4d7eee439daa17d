/** A Web Lock elects the tab that runs a shared engine. The others are its guests, and wait for that lock. */

import { startEngine } from "../device.js";
import { toError } from "../error.js";
import { sha256 } from "../hash.js";
import { isNode } from "../node/builtins.js";
import type { Recipe } from "../recipe.js";
import { visit } from "./guest.js";
import { host } from "./host.js";
import { type Held, hold, whenAborted } from "./locks.js";
import type { Share } from "./share.js";

/** Resolves once the share has closed, and any engine that ran here has been freed. */
export async function takePart(share: Share, recipe: Recipe, key: string): Promise<void> {
  try {
    if (!(await canMeetTabs())) return await own(share, recipe, share.closed);
    // The key may hold a token, and any script of the origin can list the locks' names.
    const name = `samebit:shared:${await sha256(key)}`;
    for (let lock = await campaign(share, name); lock; lock = await campaign(share, name)) {
      const term = new AbortController();
      const stopWatching = whenAborted(share.closed, () => term.abort());
      lock.ended.then(() => term.abort());
      await Promise.all([host(share, name, term.signal), own(share, recipe, term.signal)]).finally(lock.release);
      stopWatching();
    }
  } catch (cause) {
    share.fail(toError(cause));
  }
}

/** A page on plain http has no locks, and a sandboxed frame is refused them. */
async function canMeetTabs(): Promise<boolean> {
  if (isNode() || !globalThis.navigator?.locks) return false;
  return navigator.locks.query().then(Boolean, () => false);
}

/** Calls through the owner until this tab has the lock. Resolves to nothing if the share closes first. */
async function campaign(share: Share, name: string): Promise<Held | undefined> {
  const waiting = new AbortController();
  const stopWatching = whenAborted(share.closed, () => waiting.abort());
  // A phone suspends a tab in the background, with the lock still held.
  const onSilence = (): void => waiting.abort();
  visit(share, name, waiting.signal, onSilence);
  try {
    return await hold(name, { signal: waiting.signal });
  } catch {
    return share.closed.aborted ? undefined : await hold(name, { steal: true });
  } finally {
    waiting.abort();
    stopWatching();
  }
}

/** Runs the engine here until `term` is aborted. */
async function own(share: Share, recipe: Recipe, term: AbortSignal): Promise<void> {
  try {
    const running = await startEngine(recipe, share.tell, term);
    running.connection.onEnd = (reason) => share.fail(reason);
    share.use(running);
    await new Promise<void>((resolve) => whenAborted(term, resolve));
    await running.connection.stop(share.loseOwner());
  } catch (cause) {
    if (!term.aborted) share.fail(toError(cause));
  }
}
