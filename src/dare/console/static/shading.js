// Turning echo levels and their trust into colours: gain, contrast, and the marking of what is only a guess.

import { Signal, clamp } from "./dom.js";

// Trust is 0 outside the picture, 1 where nothing is known, and 2 to 255 for a confidence above 0 and up to 1.
const UNKNOWN = 1;
const HALF_CONFIDENT = 128;
const HATCHES_ACROSS = 40;

const rgb = (red, green, blue) => new Uint32Array(new Uint8ClampedArray([red, green, blue, 255]).buffer)[0];
const [BLACK, NOTHING_KNOWN] = [rgb(0, 0, 0), rgb(16, 26, 40)];

export class Shading {
  changed = new Signal();
  settings = { gain_db: 0, contrast: 1, marking: true };

  constructor() {
    this.set({});
  }

  set(settings) {
    const { gain_db, contrast, marking } = Object.assign(this.settings, settings);
    // Contrast pivots about a soft-tissue grey, and keeps black black.
    const level = (echo) => clamp(96 * ((echo * 10 ** (gain_db / 20)) / 96) ** contrast, 0, 255);
    const table = (colour) => Uint32Array.from({ length: 256 }, (_, echo) => colour(level(echo)));
    this.grey = table((v) => rgb(v, v, v));
    this.tint = marking ? table((v) => rgb(14 + 0.84 * v, 9 + 0.73 * v, 2 + 0.53 * v)) : this.grey;
    this.hatch = marking ? table((v) => rgb(140 + 0.45 * v, 100 + 0.36 * v, 38 + 0.2 * v)) : this.grey;
    this.changed.emit();
  }

  /** Fills `image`, and returns the shares of the picture that are doubtful and unknown. A live frame has no trust. */
  paint(image, echoes, trust) {
    const { grey, tint, hatch } = this;
    const { width, height } = image;
    const out = new Uint32Array(image.data.buffer);
    if (!trust) {
      for (let at = 0; at < out.length; at++) out[at] = grey[echoes[at]];
      return { doubtful: 0, unknown: 0 };
    }
    const period = Math.max(4, Math.round(Math.max(width, height) / HATCHES_ACROSS));
    const thickness = Math.ceil(period / 12);
    let [doubtful, unknown, outside] = [0, 0, 0];
    for (let row = 0, at = 0; row < height; row++) {
      for (let column = 0; column < width; column++, at++) {
        const level = trust[at];
        if (level > HALF_CONFIDENT) {
          out[at] = grey[echoes[at]];
        } else if (level > UNKNOWN) {
          out[at] = ((row + column) % period < thickness ? hatch : tint)[echoes[at]];
          doubtful++;
        } else if (level === UNKNOWN) {
          out[at] = NOTHING_KNOWN;
          unknown++;
        } else {
          out[at] = BLACK;
          outside++;
        }
      }
    }
    return { doubtful: doubtful / (out.length - outside), unknown: unknown / (out.length - outside) };
  }
}
