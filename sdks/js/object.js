import { Objects } from "wasched:policy/cluster@1.1.0";

/**
 * Makes one segment of a JSON Pointer from a key that may hold `/` or `~`.
 * @param {string} key
 */
export function escapeKey(key) {
  return key.replaceAll("~", "~0").replaceAll("/", "~1");
}

/**
 * The value of a field that was read as JSON.
 * @param {string | undefined} text
 * @returns {unknown}
 */
export function parseField(text) {
  return text === undefined ? undefined : JSON.parse(text);
}

/**
 * A ConfigMap, a class, a custom resource or any other one object. If it does not exist, its fields are undefined.
 *
 * @example KubeObject.get("ConfigMap", "ops", "prices").data("currency")
 */
export class KubeObject {
  #row;

  /** @param {Objects} row */
  constructor(row) {
    this.#row = row;
  }

  /**
   * @param {string} kind With its API group, as in `StorageClass.storage.k8s.io`.
   * @param {string} namespace Empty for a kind that has none.
   * @param {string} name
   */
  static get(kind, namespace, name) {
    return new KubeObject(Objects.get(kind, [{ namespace, name }]));
  }

  /** Whether there is such an object. */
  exists() {
    return this.#row.exists()[0];
  }

  /**
   * Any field, by JSON Pointer: a string as itself, other values as JSON.
   * @param {string} pointer
   */
  field(pointer) {
    return this.#row.text(pointer).values[0];
  }

  /**
   * Any field, as `JSON.parse` gives it.
   * @param {string} pointer
   */
  json(pointer) {
    return parseField(this.#row.fieldJson(pointer).values[0]);
  }

  /**
   * A field read as a quantity, rounded up. Undefined if it is absent or not a quantity.
   * @param {string} pointer
   */
  quantity(pointer) {
    const amount = this.#row.quantity(pointer)[0];
    return amount === undefined ? undefined : Number(amount);
  }

  /**
   * The value of a label.
   * @param {string} key
   */
  label(key) {
    return this.field(`/metadata/labels/${escapeKey(key)}`);
  }

  /**
   * The value of an annotation.
   * @param {string} key
   */
  annotation(key) {
    return this.field(`/metadata/annotations/${escapeKey(key)}`);
  }

  /**
   * The value of one key of a ConfigMap.
   * @param {string} key
   */
  data(key) {
    return this.field(`/data/${escapeKey(key)}`);
  }
}
