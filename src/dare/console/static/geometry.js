// Poses, as DOMMatrix. The probe's frame is in mm at the middle of its face: x along it, y with the beam.

export const point = (x, y, z = 0) => ({ x, y, z });
export const dotProduct = (a, b) => a.x * b.x + a.y * b.y + a.z * b.z;
export const minus = (a, b) => point(a.x - b.x, a.y - b.y, a.z - b.z);
export const times = (a, factor) => point(a.x * factor, a.y * factor, a.z * factor);
export const length = (a) => Math.hypot(a.x, a.y, a.z);
export const unit = (a) => times(a, 1 / length(a));
export const cross = (a, b) => point(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
export const degrees = (radians) => (radians * 180) / Math.PI;

/** From 12 or 16 numbers, row by row. */
export function fromRows(n) {
  return new DOMMatrix([n[0], n[4], n[8], 0, n[1], n[5], n[9], 0, n[2], n[6], n[10], 0, n[3], n[7], n[11], 1]);
}

export function toRows(matrix) {
  return [1, 2, 3, 4].map((row) => [1, 2, 3, 4].map((column) => matrix[`m${column}${row}`]));
}

export const axis = (matrix, column) => point(matrix[`m${column}1`], matrix[`m${column}2`], matrix[`m${column}3`]);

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

/** An image in space: a rigid probe pose, and the pixel size, skew and flip that place pixels under the probe. */
export class Plane {
  constructor(probeToWorld, imageToProbe, segment) {
    Object.assign(this, { probeToWorld, imageToProbe, segment });
  }

  static of(imageToWorld, segment) {
    const [across, down] = [axis(imageToWorld, 1), axis(imageToWorld, 2)];
    const x = unit(across);
    const z = times(unit(cross(x, down)), segment.upward ? -1 : 1);
    const y = cross(z, x);
    const [column, row] = segment.face;
    const face = imageToWorld.transformPoint(point(column, row));
    return new Plane(
      new DOMMatrix([x, y, z, face].flatMap((v) => [v.x, v.y, v.z, v === face ? 1 : 0])),
      new DOMMatrix([length(across), 0, dotProduct(down, x), dotProduct(down, y), 0, 0]).translate(-column, -row),
      segment,
    );
  }

  at(probeToWorld) {
    return new Plane(probeToWorld, this.imageToProbe, this.segment);
  }

  get imageToWorld() {
    return this.probeToWorld.multiply(this.imageToProbe);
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
