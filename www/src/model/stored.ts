// The list of cached models.

import { button, enable, find, make } from "../dom.js";
import { ErrorBox } from "../errors.js";
import { announce, on } from "../events.js";
import { size } from "../format.js";
import { type CacheEntry, cache } from "../vendor/samebit/index.js";
import { chooseModel } from "./picker.js";

const panel = find("#stored", HTMLDetailsElement);
const total = find("#stored-size", HTMLElement);
const errors = new ErrorBox(panel);

function showTotal(entries: CacheEntry[]): void {
  total.hidden = entries.length === 0;
  total.textContent = size(entries.reduce((sum, { bytes }) => sum + bytes, 0));
}

/** The row of a deleted model stays until the list is next drawn. Else the next row would move under the pointer. */
async function remove({ id, model }: CacheEntry, row: HTMLElement): Promise<void> {
  errors.clear();
  announce("deleting", model);
  try {
    await cache.delete(id);
    for (const control of row.querySelectorAll("button")) enable(control, false);
    find("small", HTMLElement, row).textContent = "Deleted";
    announce("deleted");
    showTotal(await cache.list());
  } catch (error) {
    errors.show(error);
  }
}

function rowOf(entry: CacheEntry): HTMLElement {
  const { source, bytes, complete } = entry;
  const name = entry.model || "A damaged entry";
  const state = make("small", { class: "quiet", "aria-live": "polite" }, size(bytes), complete ? "" : ", unfinished");
  const row = make("li", {}, make("span", {}, name, state));
  const addButton = (label: string, act: () => void): void => {
    const control = button(label, act);
    control.ariaLabel = `${label} ${name}`;
    row.append(control);
  };
  if (source) addButton("Use", () => chooseModel(source));
  addButton("Delete", () => remove(entry, row));
  return row;
}

async function refresh(): Promise<void> {
  errors.clear();
  try {
    const entries = await cache.list();
    find("#stored-list", HTMLElement).replaceChildren(...entries.map(rowOf));
    find("#stored-none", HTMLElement).hidden = entries.length > 0;
    showTotal(entries);
  } catch (error) {
    errors.show(error);
  }
}

on("cache-changed", refresh);
// Another tab may have changed the cache.
panel.addEventListener("toggle", refresh);
void refresh();
