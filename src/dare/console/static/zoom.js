// How far the preview is magnified, and about which point. Panes side by side share it.

import { Signal, clamp } from "./dom.js";
import { point } from "./geometry.js";

export const MOST_ZOOM = 8;

export class Zoom {
  changed = new Signal();
  factor = 1;
  /** The point of the probe's frame in the middle of the screen. */
  centre = point(0, 0);

  get state() {
    return { factor: this.factor, centre: this.centre };
  }

  set state({ factor, centre }) {
    this.factor = clamp(factor, 1, MOST_ZOOM);
    this.centre = point(centre.x, centre.y);
    this.changed.emit();
  }
}
