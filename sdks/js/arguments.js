/** Fails the call with this message alone, where any other exception is reported with its stack. */
export class PolicyError extends Error {}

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
 * stands for an argument that must be given, and any other value for a default.
 *
 * @template {Record<string, Function | string | number | boolean | object>} Shape
 * @param {Record<string, unknown>} given
 * @param {Shape} shape
 * @returns {{ [Name in keyof Shape]: Argument<Shape[Name]> }}
 */
export function readArguments(given, shape) {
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

/** @param {unknown} value */
function typeOf(value) {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}
