// The patient's resting skin, as far as it is known: a mesh to draw, and a surface for the probe to slide on.

import { $, Signal } from "./dom.js";
import { arraysIn } from "./link.js";
import { axis, cross, degrees, dotProduct, length, point, times, unit } from "./geometry.js";

/** A hand evens out the skin over about this distance. */
const SMOOTHING_MM = 7;
const STRIDE_MM = 2;
const MOST_STRIDES = 200;

export class Skin {
  changed = new Signal();
  /** Three numbers for each point. */
  points = new Float32Array();
  outward = new Float32Array();
  /** Three points' indices for each triangle. */
  triangles = new Int32Array();

  constructor(link) {
    link.on("patient", ({ points, triangles }, payload) => {
      const take = arraysIn(payload);
      this.points = take(Float32Array, 3 * points);
      this.outward = take(Float32Array, 3 * points);
      this.triangles = take(Int32Array, 3 * triangles);
      this.changed.emit();
    });
  }

  /** Whether the probe is kept on it. */
  get state() {
    return $("#on-skin").checked;
  }

  set state(kept) {
    $("#on-skin").checked = kept;
  }

  /**
   * How high a place is above the skin, and the skin's normal there. Past its edge, where it is least sure, the skin
   * runs on as a plane that is the mean of ever more of it.
   */
  near({ x, y, z }) {
    const { points: p, outward: n } = this;
    if (!p.length) return null;
    const apartSquared = (at) => (x - p[at]) ** 2 + (y - p[at + 1]) ** 2 + (z - p[at + 2]) ** 2;
    let least = Infinity;
    for (let at = 0; at < p.length; at += 3) least = Math.min(least, apartSquared(at));
    const normal = point(0, 0, 0);
    let [heights, weights] = [0, 0];
    for (let at = 0; at < p.length; at += 3) {
      const beyond = (apartSquared(at) - least) / (SMOOTHING_MM ** 2 + 4 * least);
      if (beyond > 8) continue;
      const weight = Math.exp(-beyond);
      heights += weight * ((x - p[at]) * n[at] + (y - p[at + 1]) * n[at + 1] + (z - p[at + 2]) * n[at + 2]);
      weights += weight;
      normal.x += weight * n[at];
      normal.y += weight * n[at + 1];
      normal.z += weight * n[at + 2];
    }
    return { heightMm: heights / weights, normal: unit(normal) };
  }

  /** Moves a pose along its own x and z. Kept on the skin, the point `faceMm` down its y keeps its height and lean. */
  slide(pose, xMm, zMm, faceMm) {
    if (!this.state || !this.points.length) return pose.translate(xMm, 0, zMm);
    const strides = Math.min(Math.ceil(Math.hypot(xMm, zMm) / STRIDE_MM), MOST_STRIDES);
    let face = pose.translate(0, faceMm, 0);
    for (let stride = 0; stride < strides; stride++) face = this.#stride(face, xMm / strides, zMm / strides);
    return face.translate(0, -faceMm, 0);
  }

  #stride(face, xMm, zMm) {
    const moved = face.translate(xMm, 0, zMm);
    const [before, after] = [face, moved].map((pose) => this.near(axis(pose, 4)));
    const own = (direction) => point(...[1, 2, 3].map((column) => dotProduct(direction, axis(moved, column))));
    const drop = own(times(after.normal, before.heightMm - after.heightMm));
    const hinge = own(cross(before.normal, after.normal));
    const turnDeg = degrees(Math.atan2(length(hinge), dotProduct(before.normal, after.normal)));
    return moved.translate(drop.x, drop.y, drop.z).rotateAxisAngle(hinge.x, hinge.y, hinge.z, turnDeg);
  }
}
