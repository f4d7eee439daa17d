export interface Held {
  release(): void;
  /** Resolves once the lock has been released, or stolen. */
  ended: Promise<unknown>;
}

export function hold(name: string, options: LockOptions): Promise<Held> {
  return new Promise((resolve, reject) => {
    const keep = (): Promise<void> => new Promise((release) => resolve({ release, ended }));
    const ended: Promise<unknown> = navigator.locks.request(name, options, keep).catch(reject);
  });
}

/** Acts at once if the signal has been aborted. Returns the function that stops the wait. */
export function whenAborted(signal: AbortSignal, act: () => void): () => void {
  if (signal.aborted) act();
  else signal.addEventListener("abort", act, { once: true });
  return () => signal.removeEventListener("abort", act);
}
