// Checks the shape of data that comes from outside the page's code: a link, a report or the browser's storage.

export type Check<Value> = (value: unknown) => value is Value;

export const isText = (value: unknown): value is string => typeof value === "string";
export const isNumber = (value: unknown): value is number => Number.isFinite(value);
export const isBoolean = (value: unknown): value is boolean => typeof value === "boolean";

export function isObject(value: unknown): value is Record<string, unknown> {
  return value instanceof Object && !Array.isArray(value);
}

export function isWhole(least: number, most: number): Check<number> {
  return (value): value is number => isNumber(value) && Number.isInteger(value) && value >= least && value <= most;
}

export function orNull<Value>(fits: Check<Value>): Check<Value | null> {
  return (value) => value === null || fits(value);
}

export function listOf<Item>(fits: Check<Item>): Check<Item[]> {
  return (value) => Array.isArray(value) && value.every(fits);
}

/** Fields that `checks` does not name are passed over. */
export function objectOf<Value>(checks: { [Name in keyof Value]: Check<Value[Name]> }): Check<Value> {
  const fields: Array<[string, Check<unknown>]> = Object.entries(checks);
  return (value): value is Value => isObject(value) && fields.every(([name, fits]) => fits(value[name]));
}
