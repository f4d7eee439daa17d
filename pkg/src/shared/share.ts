/** A shared engine as one tab has it, whether it runs here or in another tab. */

import type { Running } from "../device.js";
import { goneError, type SamebitError } from "../error.js";
import type { Notice } from "../protocol.js";

/** Lets a hot reload, or React's second mount, find the engine that the first has just left. */
const GRACE_MS = 250;

/** A load in this tab, or another tab that calls through it. */
export interface Member {
  onNotice(notice: Notice): void;
  /** `running` or `failure` has changed. */
  onChange(): void;
}

export class Share {
  readonly #members = new Set<Member>();
  readonly #closing = new AbortController();
  #progress: Notice | undefined;
  /** Is aborted once the last member has left, or the engine has failed. */
  readonly closed = this.#closing.signal;
  /** Resolves once the engine that ran here has been freed. */
  freed: Promise<void> = Promise.resolve();
  /** Absent while the engine loads, at first or for a new owner. */
  running: Running | undefined;
  failure: SamebitError | undefined;

  join(member: Member): void {
    this.#members.add(member);
    if (this.running) member.onChange();
    else if (this.#progress) member.onNotice(this.#progress);
  }

  async leave(member: Member): Promise<void> {
    if (!this.#members.delete(member) || this.#members.size > 0) return;
    await new Promise((resolve) => setTimeout(resolve, GRACE_MS));
    if (this.#members.size > 0) return;
    this.#closing.abort();
    await this.freed;
  }

  readonly tell = (notice: Notice): void => {
    if ("progress" in notice) this.#progress = notice;
    if ("info" in notice && this.running) this.running.info = notice.info;
    for (const member of [...this.#members]) member.onNotice(notice);
  };

  use(running: Running | undefined): void {
    this.running = running;
    this.#progress = undefined;
    for (const member of [...this.#members]) member.onChange();
  }

  /** Returns the error that makes waiting calls go on with the next owner. */
  loseOwner(): SamebitError {
    this.use(undefined);
    return goneError("the tab that ran the engine has gone");
  }

  fail(error: SamebitError): void {
    this.failure = error;
    this.#closing.abort();
    this.use(undefined);
  }
}
