/**
 * A tab, as the others know it. Any tab can listen on a channel whose name it knows, so two tabs agree on their
 * channel's name by Diffie-Hellman.
 */

import { hex } from "../hash.js";
import { hold, whenAborted } from "./locks.js";

const CURVE = { name: "ECDH", namedCurve: "P-256" };

/** What is said on the channel that all of an engine's tabs hear. A tab's id is its public key. */
export type Greeting = { seeks: true } | { owner: ArrayBuffer } | { guest: ArrayBuffer; of: string };

const presence = (id: ArrayBuffer): string => `samebit:tab:${hex(id)}`;

export interface Tab {
  id: ArrayBuffer;
  channelNameFor(other: ArrayBuffer): Promise<string>;
}

/** The tab counts as present until it closes, or `signal` is aborted. */
export async function appear(signal: AbortSignal): Promise<Tab> {
  const { publicKey, privateKey } = await crypto.subtle.generateKey(CURVE, false, ["deriveBits"]);
  const id = await crypto.subtle.exportKey("raw", publicKey);
  whenAborted(signal, (await hold(presence(id), {})).release);
  return {
    id,
    async channelNameFor(other) {
      const theirs = await crypto.subtle.importKey("raw", other, CURVE, false, []);
      return `samebit:${hex(await crypto.subtle.deriveBits({ name: "ECDH", public: theirs }, privateKey, 256))}`;
    },
  };
}

/** Resolves once the other tab is no longer present, or `signal` is aborted. */
export async function untilGone(other: ArrayBuffer, signal: AbortSignal): Promise<void> {
  await navigator.locks.request(presence(other), { mode: "shared", signal }, () => {}).catch(() => {});
}

/** Opens a channel until `signal` is aborted. Returns the function that posts on it, and after that does nothing. */
export function openChannel<Received, Sent = Received>(
  name: string,
  signal: AbortSignal,
  onMessage: (message: Received) => void,
): (message: Sent) => void {
  const channel = new BroadcastChannel(name);
  channel.onmessage = ({ data }) => onMessage(data);
  whenAborted(signal, () => channel.close());
  return (message) => {
    if (!signal.aborted) channel.postMessage(message);
  };
}
