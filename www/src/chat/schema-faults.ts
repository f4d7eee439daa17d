// Finds what a schema's author meant to hold an answer to, and does not. JSON Schema passes over any unknown keyword.

import { isObject } from "../shape.js";
import type { JsonSchema } from "../vendor/samebit/index.js";

const words = (text: string): string[] => text.split(/\s+/);

/** Keywords whose value is a schema or a list of schemas. */
const OF_SCHEMAS = words(`items prefixItems additionalItems additionalProperties propertyNames contains anyOf allOf
  oneOf not if then else unevaluatedItems unevaluatedProperties`);
/** Keywords whose value maps names to schemas. */
const OF_NAMED_SCHEMAS = words("properties patternProperties dependentSchemas $defs definitions");
const OF_VALUES = words(`type enum const $ref required pattern format multipleOf minimum maximum exclusiveMinimum
  exclusiveMaximum minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains
  uniqueItems dependentRequired dependencies`);
/** Keywords that restrict nothing by themselves. */
const LABELS = words(`title description default examples deprecated readOnly writeOnly contentEncoding contentMediaType
  discriminator $schema $id $anchor $comment $defs definitions`);
/** `properties` says nothing of a value that is no object, so it needs one of these beside it. */
const SET_A_TYPE = words("type enum const $ref anyOf allOf oneOf");
const KEYWORDS = new Set([...OF_SCHEMAS, ...OF_NAMED_SCHEMAS, ...OF_VALUES, ...LABELS]);

/** The engine refuses a schema that nests deeper. */
const MAX_DEPTH = 64;
const MAX_NAMED = 5;

function unknownKeywords(schema: unknown, depth: number): string[] {
  if (!isObject(schema) || depth > MAX_DEPTH) return [];
  return Object.entries(schema).flatMap(([keyword, value]) => {
    if (!KEYWORDS.has(keyword)) return [keyword];
    const within = (schemas: unknown[]) => schemas.flatMap((inner) => unknownKeywords(inner, depth + 1));
    if (OF_SCHEMAS.includes(keyword)) return within([value].flat());
    return OF_NAMED_SCHEMAS.includes(keyword) && isObject(value) ? within(Object.values(value)) : [];
  });
}

/** Nothing if every part of the schema holds. */
export function schemaWarning(schema: JsonSchema): string | undefined {
  if (isObject(schema.schema) || isObject(schema.json_schema) || isObject(schema.response_format)) {
    return `This is OpenAI's wrapper around a schema, and it holds nothing. Keep only the value of its "schema".`;
  }
  const unknown = [...new Set(unknownKeywords(schema, 0))].slice(0, MAX_NAMED);
  const named = unknown.map((keyword) => JSON.stringify(keyword)).join(", ");
  const restricts = Object.keys(schema).some((keyword) => KEYWORDS.has(keyword) && !LABELS.includes(keyword));
  if (!restricts) {
    const cause = named ? `JSON Schema has no keyword ${named}` : "it has no keyword that restricts a value";
    return `This schema holds nothing: ${cause}. Describe an object by "type" and "properties", as the example does.`;
  }
  if (named) return `A part of this schema holds nothing: JSON Schema has no keyword ${named}.`;
  if ("properties" in schema && !SET_A_TYPE.some((keyword) => keyword in schema)) {
    return 'This schema lets any string or number pass. Add "type": "object".';
  }
  return undefined;
}
