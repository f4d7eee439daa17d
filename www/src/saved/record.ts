// What the saved settings and the saved chat share: their format's version, and how their failures are told.

import { find } from "../dom.js";
import { ErrorBox, PageError } from "../errors.js";

/** It is part of the name that a record is stored under too, so that no version writes over another's. */
export const VERSION = 1;
export const STORAGE_NAME = `samebit-demo/v${VERSION}`;

export const isThisVersion = (value: unknown): value is typeof VERSION => value === VERSION;

/** Tells the visitor when `what` cannot be read or saved. The page works all the same. */
export class StorageErrors {
  readonly #box = new ErrorBox(find("#storage-errors", HTMLElement));
  readonly #what: string;
  #hasFailed = false;

  constructor(what: string) {
    this.#what = what;
  }

  damaged(keptAs: string): void {
    const message = `The saved ${this.#what} could not be read: the record is damaged, or not of version ${VERSION}.`;
    this.#box.show(new PageError(message, `The page starts afresh. The record is kept as "${keptAs}".`));
  }

  /** A failure is told once, and not at every attempt that follows. */
  failed(cause: unknown): void {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    const message = `The ${this.#what} will not survive a reload, since the browser's storage failed: ${cause}`;
    this.#box.show(new PageError(message, "Free some space, or let this site store data."));
  }

  succeeded(): void {
    if (this.#hasFailed) this.#box.clear();
    this.#hasFailed = false;
  }
}
