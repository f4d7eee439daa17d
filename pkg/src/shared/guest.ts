/** The side of a tab that calls through the owner. */

import { Connection } from "../connection.js";
import { hex } from "../hash.js";
import type { Answer, Call } from "../protocol.js";
import type { Peer } from "../spawn.js";
import { whenAborted } from "./locks.js";
import type { Share } from "./share.js";
import { appear, type Greeting, openChannel, untilGone } from "./tab.js";

const SEEK_MS = 2000;
/** Seeks are counted and not timed, since this tab may have been suspended itself. */
const MAX_UNANSWERED = 5;

/** Follows one owner after another, until `signal` is aborted. */
export function visit(share: Share, name: string, signal: AbortSignal, onSilence: () => void): void {
  let current: { owner: string; stay: AbortController } | undefined;
  let unanswered = 0;
  const greet = openChannel<Greeting>(name, signal, (greeting) => {
    if (!("owner" in greeting)) return;
    unanswered = 0;
    if (current?.owner === hex(greeting.owner)) return;
    current?.stay.abort();
    current = { owner: hex(greeting.owner), stay: new AbortController() };
    callThrough(share, greeting.owner, greet, current.stay);
  });
  const seek = (): void => {
    // A tab that nobody looks at would load a second copy in vain.
    if (globalThis.document?.visibilityState === "hidden") return;
    if (unanswered++ === MAX_UNANSWERED) onSilence();
    greet({ seeks: true });
  };
  const timer = setInterval(seek, SEEK_MS);
  whenAborted(signal, () => {
    clearInterval(timer);
    current?.stay.abort();
  });
  greet({ seeks: true });
}

/** Until the owner has gone, or `stay` is aborted. */
async function callThrough(
  share: Share,
  owner: ArrayBuffer,
  greet: (greeting: Greeting) => void,
  stay: AbortController,
): Promise<void> {
  const tab = await appear(stay.signal);
  const name = await tab.channelNameFor(owner);
  if (stay.signal.aborted) return;
  const post = openChannel<Answer, Call>(name, stay.signal, (answer) => peer.onMessage?.(answer));
  const peer: Peer<Answer> = { post, terminate: () => {} };
  const connection = Connection.over(peer);
  connection.onNotice = (notice) => {
    // The first `info` says that the engine is ready.
    if ("info" in notice && !share.running) share.use({ connection, info: notice.info });
    else share.tell(notice);
  };
  whenAborted(stay.signal, () => connection.end(share.loseOwner()));
  greet({ guest: tab.id, of: hex(owner) });
  await untilGone(owner, stay.signal);
  stay.abort();
}
