// Reads the page's number fields. Their limits are in their attributes.

import { find } from "./dom.js";
import { PageError } from "./errors.js";
import { figure } from "./format.js";

/** An empty field that is not required gives NaN. */
export function numberIn(selector: string): number {
  const field = find(selector, HTMLInputElement);
  if (field.validity.valid) return field.valueAsNumber;
  const name = field.labels?.[0]?.textContent.trim();
  const kind = field.step === "any" ? "a number" : "a whole number";
  const advice = `Give ${kind} from ${figure(Number(field.min))} to ${figure(Number(field.max))}.`;
  throw new PageError(`${name} cannot be ${field.value || "read as a number"}.`, advice, { field });
}
