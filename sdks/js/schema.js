/** The JSON Schema of a shape of `readArguments`. It allows all that `readArguments` accepts. */

import { typeOf } from "./arguments.js";

/** The host's limit. A character takes up to 3 bytes. */
const MAX_SCHEMA_LENGTH = (64 << 10) / 3;
/** A longer default is no help to a reader, and a few would use up the schema's room. */
const MAX_DEFAULT_LENGTH = 1 << 10;

const TYPES = new Map(
  /** @type {[unknown, string][]} */ ([
    [String, "string"],
    [Number, "number"],
    [Boolean, "boolean"],
    [Array, "array"],
    [Object, "object"],
  ]),
);

/**
 * Undefined if it is too long for the host.
 * @param {Record<string, unknown>} shape
 */
export function schemaOf(shape) {
  const names = Object.keys(shape);
  const text = JSON.stringify({
    type: "object",
    properties: Object.fromEntries(names.map((name) => [name, ofModel(shape[name])])),
    required: names.filter((name) => typeof shape[name] === "function"),
    additionalProperties: false,
  });
  return text.length <= MAX_SCHEMA_LENGTH ? text : undefined;
}

/** @param {unknown} model */
function ofModel(model) {
  if (typeof model === "function") return { type: TYPES.get(model) };
  const type = typeOf(model);
  if (type !== "null" && ![...TYPES.values()].includes(type)) return {};
  return isShown(model) ? { type, default: model } : { type };
}

/**
 * Whether JSON can show a default, in little room.
 * @param {unknown} value
 */
function isShown(value) {
  if (typeof value === "number") return Number.isFinite(value);
  try {
    return JSON.stringify(value).length <= MAX_DEFAULT_LENGTH;
  } catch {
    return false;
  }
}
