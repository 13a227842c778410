import { PolicyError, wrongAnswer } from "./errors.js";

/** @import { Nodes as RawNodes } from "wasched:policy/cluster@1.1.0" */
/** @import { Parts } from "./parts.js" */

const MAX_SCORE = 100;

/** The key of the method that gives a byte for each row. It is no part of the SDK's interface. */
const spread = Symbol("spread");

/** What `nodes.scores` returns. They may be of any size at first, and must end up from 0 to 100. */
export class Scores {
  #parts;
  #byPart;

  /**
   * @param {Parts} parts
   * @param {number[]} byPart
   */
  constructor(parts, byPart) {
    for (let part = 0; part < byPart.length; part++) {
      if (!Number.isInteger(byPart[part])) throw wrongAnswer(byPart[part], "a whole number");
    }
    this.#parts = parts;
    this.#byPart = byPart;
  }

  /**
   * Scaled so that the greatest is 100, rounding towards 0. If none is positive they stay as they are.
   * Do not promise independent rows with this.
   */
  normalize() {
    const greatest = this.#greatest();
    return greatest === 0 ? this : this.#map((score) => scale(score, greatest));
  }

  /** Scaled so that the greatest is 0, and 0 is 100. Do not promise independent rows with this. */
  normalizeReversed() {
    const greatest = this.#greatest();
    return this.#map((score) => (greatest === 0 ? MAX_SCORE : MAX_SCORE - scale(score, greatest)));
  }

  /** The score of each node, for a way to rescale them that is not here. */
  toArray() {
    return Array.from(this.#parts.index(), (part) => this.#byPart[part]);
  }

  /** 0 if none is positive. */
  #greatest() {
    return this.#byPart.reduce((greatest, score) => Math.max(greatest, score), 0);
  }

  /**
   * @param {(score: number) => number} rescale
   * @returns {Scores}
   */
  #map(rescale) {
    return new Scores(this.#parts, this.#byPart.map(rescale));
  }

  /** @param {RawNodes} batch */
  [spread](batch) {
    const parts = this.#parts;
    const byPart = this.#byPart;
    if (parts.nodes.raw !== batch)
      throw new PolicyError("only scores of the nodes that `score` was given can be returned");
    for (let part = 0; part < byPart.length; part++) {
      if (byPart[part] < 0 || byPart[part] > MAX_SCORE) {
        const row = parts.index().indexOf(part);
        throw new PolicyError(`score ${byPart[part]} for row ${row} is not from 0 to 100; normalize it`);
      }
    }
    const bytes = new Uint8Array(byPart);
    return parts.partition?.spread(bytes) ?? bytes;
  }
}

/**
 * @param {number} score
 * @param {number} greatest
 */
function scale(score, greatest) {
  const product = score * MAX_SCORE;
  if (Number.isSafeInteger(product)) return Math.trunc(product / greatest);
  return Number((BigInt(score) * BigInt(MAX_SCORE)) / BigInt(greatest));
}

/**
 * Turns what `score` has returned into a byte for each row.
 * @param {Scores | ArrayLike<number> | undefined} scores
 * @param {RawNodes} batch
 */
export function pack(scores, batch) {
  if (scores instanceof Scores) return scores[spread](batch);
  if (scores === undefined || scores instanceof Uint8Array) return scores;
  const length = scores?.length;
  if (typeof length !== "number")
    throw new PolicyError("`score` must return an array or undefined, and cannot be async");
  const bytes = new Uint8Array(scores);
  for (let row = 0; row < length; row++) {
    if (bytes[row] !== scores[row]) {
      throw new PolicyError(`score ${scores[row]} for row ${row} is not a whole number from 0 to 100`);
    }
  }
  return bytes;
}
