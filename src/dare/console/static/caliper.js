// A measurement. It belongs to the image that it was made on, and shows again when the probe returns there.

import { pointerAt } from "./drag.js";
import { length, minus, nearestWithin, plus } from "./geometry.js";

const SAME_IMAGE_MM = 0.25;
const REACH_PX = { touch: 26, mouse: 12 };
/** A shorter drag is a click, which leaves the measurement alone. */
const SHORTEST_PX = 4;

export class Caliper {
  /** { ends, plane }, with the ends in the probe's frame. */
  #measured = null;
  #screens;

  constructor(preview) {
    this.#screens = preview.screens;
    preview.shown.listen(() => this.#measured && this.#show(this.#measured));
  }

  clear() {
    this.#show(null);
  }

  /** The drag that moves the end under the pointer, or else makes a new measurement. */
  grab(screen, start) {
    const { plane, mmPerPx } = screen;
    const [before, from] = [this.#measured, screen.pointMm(pointerAt(start))];
    const awayPx = (end) => length(minus(end, from)) / mmPerPx;
    const [nearer, farther] = screen.caliper?.toSorted((a, b) => awayPx(a) - awayPx(b)) ?? [];
    const adjusting = nearer && awayPx(nearer) < (REACH_PX[start.pointerType] ?? REACH_PX.mouse);
    const [fixed, moving] = adjusting ? [farther, nearer] : [from, from];
    return {
      move: (_right, _down, event) => {
        const travel = minus(screen.pointMm(pointerAt(event)), from);
        if (!adjusting && length(travel) < SHORTEST_PX * mmPerPx) return this.#show(before);
        this.#show({ plane, ends: [fixed, plus(moving, travel)].map((end) => nearestWithin(plane.outline, end)) });
      },
      cancel: () => this.#show(before),
    };
  }

  #show(measured) {
    this.#measured = measured;
    for (const screen of this.#screens) {
      screen.measure(measured && screen.plane?.distanceMm(measured.plane) < SAME_IMAGE_MM ? measured.ends : null);
    }
  }
}
