import { invalid, SamebitError } from "./error.js";

const LONE_SURROGATE = /\p{Surrogate}/gu;

/** The JSON that a server would have been sent, except that nothing changes its meaning on the way. */
export function toJson(value: unknown, code: "invalid_request" | "invalid_option"): string {
  const keepMeaning = (key: string, item: unknown): unknown => {
    // JSON would write null, which means "use the default".
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw invalid(code, `${key} must be a finite number, but it is ${item}`, key);
    }
    // Cutting a string in the middle of an emoji leaves half of it, which is not text.
    return typeof item === "string" ? item.replace(LONE_SURROGATE, "\ufffd") : item;
  };
  try {
    return JSON.stringify(value, keepMeaning) ?? "null";
  } catch (cause) {
    throw cause instanceof SamebitError ? cause : invalid(code, `this cannot be written as JSON: ${String(cause)}`);
  }
}
