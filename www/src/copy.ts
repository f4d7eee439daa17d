import { button, make } from "./dom.js";

/** An insecure origin has no `navigator.clipboard`, but may still copy a selection. */
function copyBySelection(text: string, origin: HTMLElement): boolean {
  const box = make("textarea", {}, text);
  origin.after(box);
  box.select();
  const copied = document.execCommand("copy");
  box.remove();
  origin.focus();
  return copied;
}

export function copyButton(label: string, text: () => string): HTMLElement {
  const outcome = make("span", { class: "quiet", "aria-live": "polite" });
  const trigger = button(label, async () => {
    let copied = true;
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      copied = copyBySelection(text(), trigger);
    }
    outcome.textContent = copied ? "Copied" : "The browser refused. Select the text, and copy it yourself.";
    if (copied) setTimeout(() => outcome.replaceChildren(), 3000);
  });
  return make("span", { class: "row" }, trigger, outcome);
}
