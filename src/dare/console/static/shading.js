// Turning echo levels and their trust into colours: gain, contrast, and the marking of what is only a guess.

import { Signal, clamp } from "./dom.js";

// The server sends runs of pixels of these kinds, each as four times the index after its last, plus the kind.
const [OUTSIDE, UNKNOWN, DOUBTFUL, TRUSTED] = [0, 1, 2, 3];
const HATCHES_ACROSS = 40;
const GOLDEN = (Math.sqrt(5) - 1) / 2;

const rgb = (red, green, blue) => new Uint32Array(new Uint8ClampedArray([red, green, blue, 255]).buffer)[0];
const [BLACK, NOTHING_KNOWN] = [rgb(0, 0, 0), rgb(16, 28, 48)];

/** The indices of `count` pixels, spread over those of which nothing is known. */
export function unknownPixels(runs, count) {
  const spanOf = (run, index) => ((run & 3) === UNKNOWN ? [[(runs[index - 1] ?? 0) >>> 2, run >>> 2]] : []);
  const spans = [...runs].flatMap(spanOf);
  const total = spans.reduce((sum, [start, stop]) => sum + stop - start, 0);
  // Even steps could all fall in one column.
  const ranks = Array.from({ length: count }, (_, index) => Math.floor(total * (((index + 1) * GOLDEN) % 1)));
  let passed = 0;
  return spans.flatMap(([start, stop]) => {
    const first = passed;
    passed += stop - start;
    return ranks.filter((rank) => rank >= first && rank < passed).map((rank) => start + rank - first);
  });
}

/** What the legend and a snapshot say of a picture's shares. */
export function describeShares({ doubtful, unknown }) {
  const words = (share, what) => `${Math.round(100 * share)}% ${what}`;
  return { doubtful: words(doubtful, "low confidence"), unknown: words(unknown, "no data") };
}

export class Shading {
  changed = new Signal();
  #state = { gain_db: 0, contrast: 1, marking: true };

  constructor() {
    this.state = {};
  }

  get state() {
    return this.#state;
  }

  /** Changes only the settings that are given. */
  set state(settings) {
    const { gain_db, contrast, marking } = (this.#state = { ...this.#state, ...settings });
    // Contrast pivots about a soft-tissue grey, and keeps black black.
    const level = (echo) => clamp(96 * ((echo * 10 ** (gain_db / 20)) / 96) ** contrast, 0, 255);
    const table = (colour) => Uint32Array.from({ length: 256 }, (_, echo) => colour(level(echo)));
    this.levels = Uint8ClampedArray.from({ length: 256 }, (_, echo) => level(echo));
    this.grey = table((v) => rgb(v, v, v));
    this.tint = marking ? table((v) => rgb(14 + 0.84 * v, 9 + 0.73 * v, 2 + 0.53 * v)) : this.grey;
    this.hatch = marking ? table((v) => rgb(140 + 0.45 * v, 100 + 0.36 * v, 38 + 0.2 * v)) : this.grey;
    this.changed.emit();
  }

  /** A square of "doubtful" or "unknown" pixels, for a key. */
  swatch(kind, side) {
    const image = new ImageData(side, side);
    this.paint(image, new Uint8Array(side * side).fill(70), [
      4 * side * side + (kind === "unknown" ? UNKNOWN : DOUBTFUL),
    ]);
    return image;
  }

  /** Fills `image` from red, green and blue levels. */
  paintColour({ data }, colours) {
    const { levels } = this;
    for (let from = 0, to = 0; from < colours.length; from += 3, to += 4) {
      data[to] = levels[colours[from]];
      data[to + 1] = levels[colours[from + 1]];
      data[to + 2] = levels[colours[from + 2]];
      data[to + 3] = 255;
    }
  }

  /** Fills `image`, and returns the shares of the picture that are doubtful and unknown. A live frame has no runs. */
  paint(image, echoes, runs = [4 * echoes.length + TRUSTED]) {
    const { grey, tint, hatch } = this;
    const { width, height } = image;
    const out = new Uint32Array(image.data.buffer);
    const period = Math.max(4, Math.round(Math.max(width, height) / HATCHES_ACROSS));
    const thickness = Math.ceil(period / 12);
    const counts = [0, 0, 0, 0];
    let start = 0;
    for (const run of runs) {
      const stop = run >>> 2;
      const kind = run & 3;
      if (kind === TRUSTED) {
        for (let at = start; at < stop; at++) out[at] = grey[echoes[at]];
      } else if (kind === DOUBTFUL) {
        let column = start % width;
        let phase = (column + (start - column) / width) % period;
        for (let at = start; at < stop; at++) {
          out[at] = (phase < thickness ? hatch : tint)[echoes[at]];
          if (++phase === period) phase = 0;
          if (++column === width) [column, phase] = [0, ((at + 1) / width) % period];
        }
      } else {
        out.fill(kind === UNKNOWN ? NOTHING_KNOWN : BLACK, start, stop);
      }
      counts[kind] += stop - start;
      start = stop;
    }
    const inside = out.length - counts[OUTSIDE];
    return { doubtful: counts[DOUBTFUL] / inside, unknown: counts[UNKNOWN] / inside };
  }
}
