/** @import { Description } from "wasched:policy/describer-types@1.1.0" */

/**
 * The base class of a policy that says what it needs. In any other class `kinds` and `describe` mean nothing.
 *
 * Every policy is described by the name and version in its `package.json`, and by the shape that its constructor gives
 * to `readArguments`.
 */
export class Describer {
  /**
   * The kinds that it reads, such as `ConfigMap`. A policy that is not granted one is refused when it is loaded.
   * @type {readonly string[]}
   */
  static kinds = [];

  /**
   * Says what depends on the arguments, such as a hook that does not apply. It is skipped if the constructor throws.
   * @param {Description} _description
   * @returns {void}
   */
  describe(_description) {}
}
