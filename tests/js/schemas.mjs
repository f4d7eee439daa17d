// ajv as the judge of what a schema allows.

import assert from "node:assert/strict";
import Ajv from "ajv";
import Ajv2020 from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

/** Its values are few and short, so that a model with random weights reaches the end. */
export const LAMP = {
  type: "object",
  properties: {
    colour: { enum: ["red", "grün", "青"] },
    level: { type: "integer", minimum: 1, maximum: 20 },
    timer: { type: "array", items: { type: "boolean" }, maxItems: 2 },
  },
  required: ["colour", "level", "timer"],
  additionalProperties: false,
};

export const underSchema = (schema, more = { strict: true }) => ({
  response_format: { type: "json_schema", json_schema: { name: "reply", schema, ...more } },
});

export const toolOf = (name, parameters, more) => ({ type: "function", function: { name, parameters, ...more } });
export const named = (name) => ({ tool_choice: { type: "function", function: { name } } });

/** Returns a function that says what is wrong with a JSON text, if anything is. */
export function judge(schema) {
  // JSON Schema ignores an unknown keyword or format, such as Pydantic's `discriminator`.
  const ajv = addFormats(new (schema.$schema?.includes("draft-07") ? Ajv : Ajv2020)({ strict: false, logger: false }));
  const validate = ajv.compile(schema);
  return (text) => {
    try {
      return validate(JSON.parse(text)) ? undefined : `${ajv.errorsText(validate.errors)} in ${text}`;
    } catch (error) {
      return `${error.message} in ${text}`;
    }
  };
}

export const assertValid = (schema, text) => assert.equal(judge(schema)(text), undefined);
