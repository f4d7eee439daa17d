// What the parts of the page tell each other.

import type { Inspection } from "./vendor/samebit/index.js";

interface Events {
  "view-changed": undefined;
  "model-changed": undefined;
  /** What `inspect` found of the chosen model. */
  inspected: Inspection;
  "cache-changed": undefined;
  /** The model's name. */
  deleting: string;
  deleted: undefined;
  /** Send, Run or the like was pressed, in any view. */
  "job-asked": undefined;
  "job-ended": undefined;
  "model-dropped": { files: File[]; folder?: string };
  "images-dropped": File[];
  "reports-dropped": File[];
  /** Files that the page has no use for. */
  "others-dropped": File[];
  /** Another device's report, link or digest has been opened or closed. */
  "reference-changed": undefined;
}

const bus = new EventTarget();

export function announce<Name extends keyof Events>(name: Name, detail?: Events[Name]): void {
  bus.dispatchEvent(new CustomEvent(name, { detail }));
}

export function on<Name extends keyof Events>(name: Name, listener: (detail: Events[Name]) => void): void {
  bus.addEventListener(name, (event) => listener((event as CustomEvent).detail));
}
