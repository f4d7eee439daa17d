/** The owner's side: answers other tabs' calls. */

import { hex } from "../hash.js";
import type { Answer, Call } from "../protocol.js";
import type { Peer } from "../spawn.js";
import { branchOf } from "./branch.js";
import { whenAborted } from "./locks.js";
import type { Member, Share } from "./share.js";
import { appear, type Greeting, openChannel, type Tab, untilGone } from "./tab.js";

/** Takes guests until `term` is aborted. */
export async function host(share: Share, name: string, term: AbortSignal): Promise<void> {
  const tab = await appear(term);
  const greet = openChannel<Greeting>(name, term, (greeting) => {
    if ("seeks" in greeting) greet({ owner: tab.id });
    if ("guest" in greeting && greeting.of === hex(tab.id)) serve(share, tab, greeting.guest, term);
  });
  greet({ owner: tab.id });
}

async function serve(share: Share, tab: Tab, guest: ArrayBuffer, term: AbortSignal): Promise<void> {
  const name = await tab.channelNameFor(guest);
  if (term.aborted) return;
  const stay = new AbortController();
  // At once, so that the guest gets no error of an engine that fails, and goes on with the next owner.
  const stopWatching = whenAborted(term, () => stay.abort());
  let branch: Peer<Answer> | undefined;
  const answer = openChannel<Call, Answer>(name, stay.signal, (call) => branch?.post(call));
  const member: Member = {
    onNotice: answer,
    onChange() {
      if (!share.running) return;
      branch = branchOf(share.running.connection);
      branch.onMessage = answer;
      answer({ info: share.running.info });
    },
  };
  share.join(member);
  await untilGone(guest, stay.signal);
  stay.abort();
  stopWatching();
  branch?.terminate();
  await share.leave(member);
}
