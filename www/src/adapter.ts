// What GPU this browser has, and the choice of whether to use it.

import { find, make } from "./dom.js";

export const adapter: Promise<GPUAdapter | null> = (async () =>
  (await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" })) ?? null)().catch(() => null);

export function isSoftware({ info }: GPUAdapter): boolean {
  return info.isFallbackAdapter || /swiftshader|llvmpipe|lavapipe/i.test(`${info.architecture} ${info.description}`);
}

export function whyNoAdapter(): string {
  if (!isSecureContext) return "WebGPU needs a secure page; open this one by https or on localhost";
  if (!navigator.gpu) return "This browser has no WebGPU; try a current Chrome, Edge, Firefox or Safari";
  return "This browser offers no GPU adapter; check that its hardware acceleration is on";
}

export interface GpuChoice {
  box: HTMLInputElement;
  /** Waits until the adapter is known. */
  isWanted(): Promise<boolean>;
}

/** Fills the form's `.gpu-choice`. The `.with-gpu` parts of its view are shown only while the GPU is included. */
export function gpuChoice(form: HTMLFormElement): GpuChoice {
  const box = make("input", { type: "checkbox" });
  const label = make("label", { class: "check", hidden: "" }, box, "Include the GPU");
  const note = make("p", { class: "quiet" });
  find(".gpu-choice", HTMLElement, form).append(label, note);
  const showParts = (): void => {
    for (const part of form.parentElement?.querySelectorAll<HTMLElement>(".with-gpu") ?? []) part.hidden = !box.checked;
  };
  box.addEventListener("change", showParts);
  const ready = adapter.then((found) => {
    label.hidden = !found;
    box.checked = found !== null && !isSoftware(found);
    showParts();
    if (!found) note.textContent = `${whyNoAdapter()}. The CPU runs alone.`;
    else if (isSoftware(found)) {
      note.textContent =
        "The only GPU here is a software adapter, which takes seconds for each token of a real model. Stop works at any time.";
    }
  });
  return { box, isWanted: () => ready.then(() => box.checked) };
}
