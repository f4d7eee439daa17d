// The box for a JSON schema.

import { find } from "../dom.js";
import { PageError } from "../errors.js";
import { isObject } from "../shape.js";
import type { JsonSchema } from "../vendor/samebit/index.js";
import { schemaWarning } from "./schema-faults.js";

const EXAMPLE = `{
  "type": "object",
  "properties": {
    "city": { "type": "string", "maxLength": 40 },
    "population": { "type": "integer", "minimum": 0, "maximum": 99999999 }
  },
  "required": ["city", "population"],
  "additionalProperties": false
}`;
const HOLDS = "Answers are held to this schema. The model does not see it, so ask for what you want.";

const box = find("#schema", HTMLTextAreaElement);
const note = find("#schema-note", HTMLElement);
const badge = find("#schema-on", HTMLElement);
const undo = find("#schema-undo", HTMLButtonElement);

/** What the example took the place of. */
let replaced = "";

function schemaError(why: string): PageError {
  return new PageError(why, "Correct the schema, or empty its box for a free answer.", { field: box });
}

export function readSchema(): JsonSchema | undefined {
  // This also takes off a byte order mark.
  const text = box.value.trim();
  if (!text) return undefined;
  let schema: unknown;
  try {
    schema = JSON.parse(text);
  } catch (error) {
    throw schemaError(`The schema is not valid JSON: ${(error as Error).message}`);
  }
  if (isObject(schema)) return schema;
  throw schemaError('The schema must be a JSON object, such as {"type": "string"}');
}

function findWarning(): string | undefined {
  try {
    const schema = readSchema();
    return schema && schemaWarning(schema);
  } catch {
    return "This is not a JSON object yet.";
  }
}

function showNote(warning: string | undefined): void {
  const isEmpty = !box.value.trim();
  note.textContent = warning ?? (isEmpty ? "Write a schema here to hold answers to it." : HOLDS);
  note.className = warning ? "notice" : "quiet";
  badge.textContent = warning ? "check it" : "on";
  badge.hidden = isEmpty;
}

/** The note outlasts the error, which goes when the model or the chat changes. */
export function refuseSchema(why: string): PageError {
  showNote("This schema cannot be used as it is.");
  return schemaError(why);
}

function describe(): void {
  showNote(findWarning());
  undo.hidden = true;
}

/** Unlike setting `value`, this command is a step in the browser's own history of undo. */
function typeOver(text: string): void {
  box.focus();
  box.select();
  document.execCommand("insertText", false, text);
}

box.addEventListener("input", describe);
find("#schema-example", HTMLButtonElement).addEventListener("click", () => {
  if (box.value === EXAMPLE) return;
  replaced = box.value;
  typeOver(EXAMPLE);
  // A phone has no key for undo.
  undo.hidden = !replaced;
});
undo.addEventListener("click", () => typeOver(replaced));
describe();
