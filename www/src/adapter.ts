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

/** Fills the form's `.gpu-choice`, and returns a way to read it. */
export function gpuChoice(form: HTMLFormElement): () => Promise<boolean> {
  const box = make("input", { type: "checkbox", disabled: "" });
  const note = make("p", { class: "quiet" });
  find(".gpu-choice", HTMLElement, form).append(make("label", { class: "check" }, box, "Include the GPU"), note);
  const ready = adapter.then((found) => {
    box.disabled = !found;
    box.checked = found !== null && !isSoftware(found);
    if (!found) note.textContent = `${whyNoAdapter()}. The CPU runs alone.`;
    else if (isSoftware(found)) {
      note.textContent =
        "The only GPU here is a software adapter, which takes seconds for each token of a real model. If you include it, ask for few tokens; Stop works at any time.";
    }
  });
  return () => ready.then(() => box.checked);
}
