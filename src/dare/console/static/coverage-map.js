// The cells of the coverage map in space, and the pose from which the probe sees one. A place on it is (column, row).

import { clamp } from "./dom.js";
import {
  across,
  axis,
  boundsOf,
  cross,
  dotProduct,
  fromAxes,
  length,
  minus,
  plus,
  point,
  pointIn,
  times,
  unit,
} from "./geometry.js";
import { arraysIn } from "./link.js";

const STEEPEST_LEAN = 1;
const mixed = (a, b, share) => plus(a, times(minus(b, a), share));

export class CoverageMap {
  #skin;
  #inward;
  /** The point that each cell stands for: at the map's depth under its skin. */
  #targets;

  constructor({ shape: [rows, columns], cell_mm, depth_mm }, payload) {
    Object.assign(this, { rows, columns, cellMm: cell_mm, depthMm: depth_mm });
    const take = arraysIn(payload);
    this.#skin = take(Float32Array, 3 * rows * columns);
    this.#inward = take(Float32Array, 3 * rows * columns);
    this.#targets = this.#skin.map((skin, at) => skin + depth_mm * this.#inward[at]);
    /** For each cell, one bit for each direction that it was seen from. */
    this.bits = take(Uint8Array, rows * columns);
  }

  /** The point that a place stands for, and the map's directions there: { target, depthMm, right, inward, up }. */
  spotAt({ x, y }) {
    const { rows, columns, depthMm } = this;
    const [column, row] = [clamp(x, 0, columns - 1), clamp(y, 0, rows - 1)];
    const [left, low] = [Math.min(Math.floor(column), columns - 2), Math.min(Math.floor(row), rows - 2)];
    const first = low * columns + left;
    const alongRow = (numbers, start) => mixed(pointIn(numbers, start), pointIn(numbers, start + 1), column - left);
    const at = (numbers) => mixed(alongRow(numbers, first), alongRow(numbers, first + columns), row - low);
    const inward = unit(at(this.#inward));
    const right = unit(across(minus(pointIn(this.#skin, first + 1), pointIn(this.#skin, first)), inward));
    return { target: at(this.#targets), depthMm, right, inward, up: cross(right, inward) };
  }

  /** How a probe is held over the skin under it: its beam's `lean`, and its `heading`, each as [right, up]. */
  holdOf({ probeToWorld }) {
    const face = axis(probeToWorld, 4);
    let [nearest, least] = [0, Infinity];
    for (let cell = 0; cell < this.bits.length; cell++) {
      const apartMm = length(minus(pointIn(this.#skin, cell), face));
      if (apartMm < least) [nearest, least] = [cell, apartMm];
    }
    const { right, inward, up } = this.spotAt(point(nearest % this.columns, Math.floor(nearest / this.columns)));
    const [side, beam] = [axis(probeToWorld, 1), axis(probeToWorld, 2)];
    const lean = (direction) =>
      clamp(dotProduct(beam, direction) / Math.abs(dotProduct(beam, inward)), -STEEPEST_LEAN, STEEPEST_LEAN);
    return { lean: [right, up].map(lean), heading: [right, up].map((direction) => dotProduct(side, direction)) };
  }

  /** The line of places where a plane's picture passes, from its marked side on. */
  crossing(plane) {
    const { columns, bits } = this;
    const toProbe = plane.probeToWorld.inverse();
    const { m13, m23, m33, m43 } = toProbe;
    const t = this.#targets;
    const offPlane = (cell) => m13 * t[3 * cell] + m23 * t[3 * cell + 1] + m33 * t[3 * cell + 2] + m43;
    const picture = boundsOf(plane.outline);
    const found = [];
    const cut = (cell, next, right, up) => {
      const [here, there] = [offPlane(cell), offPlane(next)];
      if (here > 0 === there > 0) return;
      const share = here / (here - there);
      const { x, y } = toProbe.transformPoint(mixed(pointIn(t, cell), pointIn(t, next), share));
      if (x < picture.left || x > picture.right || y < picture.top || y > picture.bottom) return;
      found.push({ order: x, ...point((cell % columns) + share * right, Math.floor(cell / columns) + share * up) });
    };
    for (let cell = 0; cell < bits.length; cell++) {
      if ((cell + 1) % columns) cut(cell, cell + 1, 1, 0);
      if (cell + columns < bits.length) cut(cell, cell + columns, 0, 1);
    }
    return found.sort((a, b) => a.order - b.order);
  }
}

/** The pose, held as given, whose central beam passes through a spot. It presses on the skin as `recorded` did. */
export function aimedAt({ target, depthMm, right, inward, up }, { lean, heading }, recorded, skin) {
  const onMap = ([toRight, toTop]) => plus(times(right, toRight), times(up, toTop));
  const beam = unit(plus(inward, onMap(lean)));
  const side = unit(across(onMap(heading), beam));
  const lifted = (face, heightMm) => plus(face, times(beam, -heightMm / dotProduct(beam, inward)));
  let face = lifted(target, depthMm);
  if (skin.points.length) {
    const wantedMm = skin.near(axis(recorded.probeToWorld, 4)).heightMm;
    for (let round = 0; round < 3; round++) face = lifted(face, wantedMm - skin.near(face).heightMm);
  }
  return fromAxes(side, beam, cross(side, beam), face);
}
