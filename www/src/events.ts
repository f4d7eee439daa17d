// What the parts of the page tell each other.

interface Events {
  "view-changed": undefined;
  "model-changed": undefined;
  "cache-changed": undefined;
  /** The model's name. */
  deleting: string;
  "job-ended": undefined;
}

const bus = new EventTarget();

export function announce<Name extends keyof Events>(name: Name, detail?: Events[Name]): void {
  bus.dispatchEvent(new CustomEvent(name, { detail }));
}

export function on<Name extends keyof Events>(name: Name, listener: (detail: Events[Name]) => void): void {
  bus.addEventListener(name, (event) => listener((event as CustomEvent).detail));
}
