// Poses, as DOMMatrix. The probe's frame is in mm at the middle of its face: x along it, y with the beam.

import { clamp } from "./dom.js";

export const point = (x, y, z = 0) => ({ x, y, z });
export const dotProduct = (a, b) => a.x * b.x + a.y * b.y + a.z * b.z;
export const plus = (a, b) => point(a.x + b.x, a.y + b.y, a.z + b.z);
export const minus = (a, b) => point(a.x - b.x, a.y - b.y, a.z - b.z);
export const times = (a, factor) => point(a.x * factor, a.y * factor, a.z * factor);
export const length = (a) => Math.hypot(a.x, a.y, a.z);
export const unit = (a) => times(a, 1 / length(a));
export const cross = (a, b) => point(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
/** What is left of `a` without its part along the unit vector `b`. */
export const across = (a, b) => minus(a, times(b, dotProduct(a, b)));
export const pointIn = (numbers, index) => point(numbers[3 * index], numbers[3 * index + 1], numbers[3 * index + 2]);
export const degrees = (radians) => (radians * 180) / Math.PI;

/** From 12 or 16 numbers, row by row. */
export function fromRows(n) {
  return new DOMMatrix([n[0], n[4], n[8], 0, n[1], n[5], n[9], 0, n[2], n[6], n[10], 0, n[3], n[7], n[11], 1]);
}

export function toRows(matrix) {
  return [1, 2, 3, 4].map((row) => [1, 2, 3, 4].map((column) => matrix[`m${column}${row}`]));
}

export const axis = (matrix, column) => point(matrix[`m${column}1`], matrix[`m${column}2`], matrix[`m${column}3`]);

export function fromAxes(x, y, z, origin) {
  return new DOMMatrix([x, y, z, origin].flatMap((v, column) => [v.x, v.y, v.z, column === 3 ? 1 : 0]));
}

/** The point of a polygon, or of its inside, that is nearest to `target`. */
export function nearestWithin(polygon, target) {
  let [nearest, within] = [polygon[0], false];
  polygon.forEach((to, index) => {
    const from = polygon.at(index - 1);
    const [edge, offset] = [minus(to, from), minus(target, from)];
    if (from.y > target.y !== to.y > target.y && offset.x < (offset.y * edge.x) / edge.y) within = !within;
    const onEdge = plus(from, times(edge, clamp(dotProduct(offset, edge) / (dotProduct(edge, edge) || 1), 0, 1)));
    if (length(minus(onEdge, target)) < length(minus(nearest, target))) nearest = onEdge;
  });
  return within ? target : nearest;
}

export function boundsOf(points) {
  const bounds = { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity };
  for (const { x, y } of points) {
    bounds.left = Math.min(bounds.left, x);
    bounds.right = Math.max(bounds.right, x);
    bounds.top = Math.min(bounds.top, y);
    bounds.bottom = Math.max(bounds.bottom, y);
  }
  return { ...bounds, width: bounds.right - bounds.left, height: bounds.bottom - bounds.top };
}

/** The transform that centres `bounds` in a box, as large as fits, with one scale on both axes. */
export function fitted(bounds, left, top, width, height) {
  const scale = Math.max(1e-9, Math.min(width / (bounds.width || 1), height / (bounds.height || 1)));
  return new DOMMatrix()
    .translate(left + width / 2, top + height / 2)
    .scale(scale)
    .translate(-(bounds.left + bounds.right) / 2, -(bounds.top + bounds.bottom) / 2);
}

export function landmarksPx({ face: [column, row], crop, upward }) {
  const [half, down] = [crop.columns / 2, upward ? -crop.rows / 2 : crop.rows / 2];
  return [point(column - half, row), point(column + half, row), point(column, row + down)];
}

/** An image in space: a rigid probe pose, and the pixel size, skew and flip that place pixels under the probe. */
export class Plane {
  constructor(probeToWorld, imageToProbe, segment) {
    Object.assign(this, { probeToWorld, imageToProbe, segment });
  }

  static of(imageToWorld, segment) {
    const [along, down] = [axis(imageToWorld, 1), axis(imageToWorld, 2)];
    const x = unit(along);
    const z = times(unit(cross(x, down)), segment.upward ? -1 : 1);
    const y = cross(z, x);
    const [column, row] = segment.face;
    const face = imageToWorld.transformPoint(point(column, row));
    return new Plane(
      fromAxes(x, y, z, face),
      new DOMMatrix([length(along), 0, dotProduct(down, x), dotProduct(down, y), 0, 0]).translate(-column, -row),
      segment,
    );
  }

  /** For a picture that came with no pose, and so with no scale. */
  static unplaced(segment) {
    return Object.assign(Plane.of(new DOMMatrix(), segment), { unscaled: true });
  }

  at(probeToWorld) {
    return new Plane(probeToWorld, this.imageToProbe, this.segment);
  }

  get imageToWorld() {
    return this.probeToWorld.multiply(this.imageToProbe);
  }

  /** Both ends of the face, and the middle of the picture. */
  get landmarks() {
    const { imageToWorld } = this;
    return landmarksPx(this.segment).map((pixel) => imageToWorld.transformPoint(pixel));
  }

  /** How far the furthest of its landmarks lies from that of `other`. */
  distanceMm(other) {
    const theirs = other.landmarks;
    return Math.max(...this.landmarks.map((landmark, index) => length(minus(landmark, theirs[index]))));
  }

  /** From a canvas that holds the cropped picture, where a pixel's centre is at a half. */
  get canvasToProbe() {
    return this.imageToProbe.translate(this.segment.crop.left - 0.5, this.segment.crop.top - 0.5);
  }

  /** The edge of the picture, in the probe's frame. */
  get outline() {
    return this.segment.outline.map(([column, row]) => this.imageToProbe.transformPoint(point(column, row)));
  }
}
