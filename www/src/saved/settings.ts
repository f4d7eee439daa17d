// The chosen model and the system prompt, kept in localStorage so that they are there when the page starts.

import { isText, objectOf, orNull } from "../shape.js";
import { isThisVersion, STORAGE_NAME, StorageErrors, VERSION } from "./record.js";

interface Settings {
  version: typeof VERSION;
  /** A name or a URL. It is empty for the default model, and null for files, which a page cannot open again. */
  model: string | null;
  system: string;
}

const KEY = `${STORAGE_NAME}/settings`;
const DAMAGED_KEY = `${KEY}-damaged`;
const DEFAULTS: Settings = { version: VERSION, model: "", system: "" };

const isSettings = objectOf<Settings>({ version: isThisVersion, model: orNull(isText), system: isText });
const errors = new StorageErrors("settings");

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function read(): Settings {
  const text = localStorage.getItem(KEY);
  if (text === null) return DEFAULTS;
  const record = parse(text);
  if (isSettings(record)) return record;
  localStorage.setItem(DAMAGED_KEY, text);
  localStorage.removeItem(KEY);
  errors.damaged(DAMAGED_KEY);
  return DEFAULTS;
}

export function savedSettings(): Settings {
  try {
    return read();
  } catch (cause) {
    errors.failed(cause);
    return DEFAULTS;
  }
}

export function saveSettings(changes: Partial<Settings>): void {
  try {
    localStorage.setItem(KEY, JSON.stringify({ ...read(), ...changes }));
    errors.succeeded();
  } catch (cause) {
    errors.failed(cause);
  }
}
