// Says how large the chosen model is and whether it will run, from its headers.

import { find } from "../dom.js";
import { announce } from "../events.js";
import { sentence, size } from "../format.js";
import { blameOffline } from "../offline.js";
import { HUB } from "../site.js";
import { type Inspection, inspect } from "../vendor/samebit/index.js";
import { blameModel, type ChosenModel } from "./advice.js";

const line = find("#inspection", HTMLElement);

let controller = new AbortController();
let latest: Inspection | undefined;

function download({ downloadBytes, cachedBytes }: Inspection): string {
  if (downloadBytes === 0) return "";
  if (cachedBytes === downloadBytes) return `Cached, ${size(downloadBytes)}. `;
  return `${size(downloadBytes - cachedBytes)} to download. `;
}

async function describe(found: Inspection, model: ChosenModel): Promise<string> {
  const { error, kind, memory } = found;
  if (!memory || error) {
    const { message } = (await blameOffline(blameModel(error, model))) as Error;
    // Without a kind, the model could not even be read.
    return `${kind ? "It will not run here. " : ""}${sentence(message)}`;
  }
  if (kind === "embedding" || kind === "rerank") return "It is made for search, and writes no text.";
  // The vision tower loads at the first image, so its memory, and its file if it has one, are not counted.
  const images = found.inputs.includes("image") ? " Images take more." : "";
  const limit = kind === "text" ? " It has no chat template, so only Benchmark can use it." : "";
  return `${download(found)}It will run here, in ${size(memory.weights + memory.kvCache)} of memory.${images}${limit}`;
}

/** Whether a load could change what the line says. */
export const isUnsettled = (): boolean => !latest?.runs || latest.cachedBytes < latest.downloadBytes;

/** A load reads the same headers, so an inspection that has no result yet would only compete with it. */
export function yieldToLoad(): void {
  if (!latest) forgetInspection();
}

export function forgetInspection(): void {
  controller.abort();
  latest = undefined;
  line.replaceChildren();
}

/** An earlier result for the same model stays until the new one is there. */
export async function showInspection(model: ChosenModel): Promise<void> {
  controller.abort();
  controller = new AbortController();
  const { signal } = controller;
  line.textContent ||= "Checking its size…";
  // `inspect` rejects only when it is aborted.
  const found = await inspect(model.source, { hub: HUB, threads: 1, signal, onEvent() {} }).catch(() => undefined);
  const text = found && (await describe(found, model));
  if (!text || signal.aborted) return;
  latest = found;
  line.textContent = text;
  announce("inspected", found);
}
