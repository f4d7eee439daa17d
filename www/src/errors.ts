// Every error is shown with what to do next, and beside the field at fault if there is one.

import { type Child, make } from "./dom.js";
import { sentence } from "./format.js";
import { pleaseSend } from "./site.js";
import { type ErrorCode, SamebitError } from "./vendor/samebit/index.js";

const RELOAD = "Reload the page, and try again.";

/** The advice that holds whatever the field. model/advice.ts and the views have the rest. */
const ADVICE: Partial<Record<ErrorCode, string>> = {
  invalid_request: "Correct what is named, and try again.",
  unsupported_parameter: "Leave out what is named, and try again.",
  invalid_option: "Correct what is named, and try again.",
  template_failed: "Choose another model.",
  body_too_large: "Send less text, or smaller images. The earlier images of a chat count too.",
  gpu_failed: "Try again. If the GPU keeps failing, use the CPU.",
  out_of_memory: "Close other tabs, or choose a smaller model.",
  disposed: "Try again, and the model will be loaded anew.",
  read_failed: "Check your connection, and try again. A download goes on where it stopped.",
  cache_busy: "Stop its download, close other tabs that use it, and delete it again.",
  storage_failed: "Free some space on this device, or leave private browsing.",
};

/** An error in the page's own words. */
export class PageError extends Error {
  readonly field: HTMLElement | undefined;

  constructor(
    message: string,
    readonly advice: string,
    options: { field?: HTMLElement; cause?: unknown } = {},
  ) {
    super(message, options);
    this.field = options.field;
  }
}

/** The package's messages end with advice for programmers, after a semicolon. */
export const withoutAdvice = ({ message }: Error): string => message.replace(/; [^;]*$/, "");

function adviceFor(error: unknown): Child[] {
  if (error instanceof PageError) return [error.advice];
  const advice = error instanceof SamebitError && ADVICE[error.code];
  return advice ? [advice] : [RELOAD, ...pleaseSend("this message, if it comes again,")];
}

function unfold(element: Element | null): void {
  const fold = element?.closest("details");
  if (!fold) return;
  fold.open = true;
  unfold(fold.parentElement);
}

/** Shows one error at a time. An error about a field goes when that field is edited. */
export class ErrorBox {
  readonly #home: HTMLElement;
  #shown: { box: HTMLElement; field: HTMLElement | undefined } | undefined;

  /** `home` gets the errors that are about no field. */
  constructor(home: HTMLElement) {
    this.#home = home;
  }

  show(error: unknown): void {
    this.clear();
    const message = sentence(error instanceof Error ? error.message : String(error));
    const advice = make("p", { class: "advice" }, ...adviceFor(error));
    const box = make("div", { class: "error", role: "alert" }, make("p", {}, message), advice);
    const field = error instanceof PageError ? error.field : undefined;
    this.#shown = { box, field };
    if (field) {
      (field.closest("label, .row, .composer") ?? field).after(box);
      unfold(field);
      field.ariaInvalid = "true";
      field.addEventListener("input", this.clear);
      field.focus({ preventScroll: true });
      field.scrollIntoView({ block: "nearest" });
    } else {
      this.#home.append(box);
      unfold(box);
    }
    box.scrollIntoView({ block: "nearest" });
  }

  readonly clear = (): void => {
    this.#shown?.box.remove();
    this.#shown?.field?.removeAttribute("aria-invalid");
    this.#shown?.field?.removeEventListener("input", this.clear);
    this.#shown = undefined;
  };
}
