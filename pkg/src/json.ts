import { invalid, SamebitError } from "./error.js";

const LONE_SURROGATE = /\p{Surrogate}/gu;
/** The engine has the same limits. Counting here refuses a request before all of it has been written. */
const MAX_VALUES = 1_250_000;
const MAX_ALLOCATED_VALUES = 250_000;

/** The JSON that a server would have been sent, except that nothing changes its meaning on the way. */
export function toJson(value: unknown, code: "invalid_request" | "invalid_option"): string {
  const count = valueCounter();
  function keepMeaning(this: Record<string, unknown>, key: string, item: unknown): unknown {
    // A validator's own `toJSON` may have made `item`, so this looks at the original.
    if (isValidator(this[key])) {
      const advice = "convert it first, as with z.toJSONSchema(schema)";
      throw invalid(code, `${key || "this"} is a zod or Standard Schema object, not a JSON Schema; ${advice}`, key);
    }
    // JSON would write null, which means "use the default".
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw invalid(code, `${key} must be a finite number, but it is ${item}`, key);
    }
    const isWritten = item !== undefined || Array.isArray(this);
    if (isWritten && code === "invalid_request") count(item);
    // Cutting a string in the middle of an emoji leaves half of it, which is not text.
    return typeof item === "string" ? item.replace(LONE_SURROGATE, "\ufffd") : item;
  }
  try {
    return JSON.stringify(value, keepMeaning) ?? "null";
  } catch (cause) {
    throw cause instanceof SamebitError ? cause : invalid(code, `this cannot be written as JSON: ${String(cause)}`);
  }
}

export function requestBytes(body: unknown): Uint8Array {
  return new TextEncoder().encode(toJson(body, "invalid_request"));
}

/** As JSON, a validator would read as a schema that allows nearly anything. */
function isValidator(value: unknown): boolean {
  if (value === null || (typeof value !== "object" && typeof value !== "function")) return false;
  const { safeParse, "~standard": standard } = value as { safeParse?: unknown; "~standard"?: { validate?: unknown } };
  if (typeof safeParse === "function") return true;
  if (typeof standard?.validate !== "function") return false;
  // What z.toJSONSchema returns is a real JSON Schema, with this property hidden in it.
  return Object.getOwnPropertyDescriptor(value, "~standard")?.enumerable !== false;
}

/** Returns a function that is given each of a request's values, and throws once they pass a limit. */
function valueCounter(): (item: unknown) => void {
  let values = 0;
  let allocated = 0;
  return (item) => {
    values++;
    if (typeof item === "string" || (typeof item === "object" && item !== null)) allocated++;
    if (values > MAX_VALUES) throw tooLarge(`${MAX_VALUES} JSON values`);
    if (allocated > MAX_ALLOCATED_VALUES) throw tooLarge(`${MAX_ALLOCATED_VALUES} objects, lists and strings`);
  };
}

function tooLarge(limit: string): SamebitError {
  const message = `the request holds more than the limit of ${limit}`;
  return new SamebitError({ code: "body_too_large", message, status: 413 });
}
