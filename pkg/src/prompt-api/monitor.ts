import type { Progress } from "../options.js";
import type { DownloadMonitor } from "./types.js";

type Listener = (event: ProgressEvent) => unknown;

/** Reports a load as the browsers do: `loaded` rises from 0 to 1, and both ends are always told. */
class ProgressTarget extends EventTarget {
  ondownloadprogress: Listener | null = null;
  #loaded = -1;

  constructor() {
    super();
    this.addEventListener("downloadprogress", (event) => this.ondownloadprogress?.(event as ProgressEvent));
  }

  advance({ loaded, total }: Progress): void {
    this.#report(0);
    if (loaded < total) this.#report(loaded / total);
  }

  finish(): void {
    this.#report(0);
    this.#report(1);
  }

  #report(loaded: number): void {
    if (loaded <= this.#loaded) return;
    this.#loaded = loaded;
    const fields = { loaded, total: 1, lengthComputable: true };
    // Node has no ProgressEvent, and an older browser's rounds `loaded` down to a whole number.
    this.dispatchEvent(Object.assign(new Event("downloadprogress"), fields));
  }
}

export type Monitor = ProgressTarget & DownloadMonitor;
export const Monitor = ProgressTarget as new () => Monitor;
