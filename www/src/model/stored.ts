// The list of cached models.

import { button, find, make } from "../dom.js";
import { showError } from "../errors.js";
import { announce, on } from "../events.js";
import { size } from "../format.js";
import { type CacheEntry, cache } from "../vendor/samebit/index.js";

const panel = find("#stored", HTMLDetailsElement);
const total = find("#stored-size", HTMLElement);
const failure = find("#stored-error", HTMLElement);

async function remove({ id, model }: CacheEntry): Promise<void> {
  failure.hidden = true;
  announce("deleting", model);
  await cache.delete(id).catch((error) => showError(failure, error));
  await refresh();
  find("summary", HTMLElement, panel).focus();
}

function row(entry: CacheEntry): HTMLElement {
  const name = entry.model || "A damaged entry";
  const state = make("small", { class: "quiet" }, size(entry.bytes), entry.complete ? "" : ", unfinished");
  const deleter = button("Delete", () => remove(entry));
  deleter.ariaLabel = `Delete ${name}`;
  return make("li", {}, make("span", {}, name, state), deleter);
}

async function refresh(): Promise<void> {
  try {
    const entries = await cache.list();
    find("#stored-list", HTMLElement).replaceChildren(...entries.map(row));
    find("#stored-none", HTMLElement).hidden = entries.length > 0;
    total.hidden = entries.length === 0;
    total.textContent = size(entries.reduce((sum, { bytes }) => sum + bytes, 0));
  } catch (error) {
    showError(failure, error);
  }
}

on("cache-changed", refresh);
// Another tab may have changed it.
panel.addEventListener("toggle", refresh);
void refresh();
