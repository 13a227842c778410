/** Fails the call with this message alone, where any other exception is reported with its stack. */
export class PolicyError extends Error {}

/**
 * The error for a rule that has returned something else than is `expected`.
 * @param {unknown} answer
 * @param {string} expected
 */
export function wrongAnswer(answer, expected) {
  if (answer instanceof Promise) return new PolicyError("a rule cannot be async");
  return new PolicyError(`a rule returned ${show(answer)}, and must return ${expected}`);
}

/** @param {unknown} value */
function show(value) {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "bigint") return `the bigint ${value}`;
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}
