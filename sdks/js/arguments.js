import { PolicyError } from "./errors.js";

/** @type {((given: object, shape: Record<string, unknown>) => void) | undefined} */
let onRead;

/**
 * @template T
 * @typedef {T extends StringConstructor | string ? string
 *   : T extends NumberConstructor | number ? number
 *   : T extends BooleanConstructor | boolean ? boolean
 *   : T extends ArrayConstructor | unknown[] ? unknown[]
 *   : Record<string, unknown>} Argument
 */

/**
 * Checks a policy's arguments against a shape such as `{ label: String, required: false }`, in which a constructor
 * stands for an argument that must be given, and any other value for a default. Call it in the policy's constructor, on
 * the object that this is given, and `wasched plugin inspect` shows the shape.
 *
 * @template {Record<string, Function | string | number | boolean | object>} Shape
 * @param {Record<string, unknown>} given
 * @param {Shape} shape
 * @returns {{ [Name in keyof Shape]: Argument<Shape[Name]> }}
 */
export function readArguments(given, shape) {
  onRead?.(given, shape);
  return check(given, shape);
}

/**
 * Constructs a policy, and finds the shape that its constructor holds the arguments to. No `policy` means that it threw.
 *
 * @template Policy
 * @param {new (args: Record<string, unknown>) => Policy} Class
 * @param {string} json The arguments.
 * @returns {{ policy?: Policy, shape?: Record<string, unknown> }}
 */
export function constructWithShape(Class, json) {
  const args = JSON.parse(json);
  /** @type {Record<string, unknown>[]} */
  const shapes = [];
  onRead = (given, shape) => {
    if (given === args) shapes.push(shape);
  };
  try {
    const policy = new Class(args);
    // A constructor may change the arguments first, or try several shapes, so a shape counts only if they fit it.
    return { policy, shape: shapes.findLast((shape) => fits(JSON.parse(json), shape)) };
  } catch {
    return { shape: shapes.at(-1) };
  } finally {
    onRead = undefined;
  }
}

/**
 * @param {Record<string, unknown>} given
 * @param {Record<string, unknown>} shape
 */
function fits(given, shape) {
  try {
    check(given, shape);
    return true;
  } catch {
    return false;
  }
}

/**
 * @param {Record<string, unknown>} given
 * @param {Record<string, unknown>} shape
 */
function check(given, shape) {
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(shape, name));
  if (unknown !== undefined) throw new PolicyError(`unknown argument \`${unknown}\``);

  const entries = Object.entries(shape).map(([name, model]) => {
    const isRequired = typeof model === "function";
    if (!Object.hasOwn(given, name)) {
      if (isRequired) throw new PolicyError(`missing argument \`${name}\``);
      return [name, model];
    }
    const type = typeOf(isRequired ? model() : model);
    if (typeOf(given[name]) !== type) throw new PolicyError(`argument \`${name}\` must be of type ${type}`);
    return [name, given[name]];
  });
  return Object.fromEntries(entries);
}

/**
 * As `typeof`, but with JSON's words for null and arrays.
 * @param {unknown} value
 */
export function typeOf(value) {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}
