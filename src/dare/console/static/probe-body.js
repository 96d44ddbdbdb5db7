// The probe as the 3D view draws it: a head and a grip, lofted through rounded sections.

import { dot, trace } from "./canvas.js";
import { boundsOf, cross, dotProduct, minus, point, unit } from "./geometry.js";

// Height above the face, half the width and half the thickness, all in halves of the face's width.
const SECTIONS = [
  [0, 1.0, 0.06], [0.06, 1.04, 0.13], [0.26, 1.04, 0.18], [0.38, 0.94, 0.2], [0.5, 0.62, 0.22],
  [0.66, 0.42, 0.23], [1.05, 0.36, 0.22], [1.22, 0.26, 0.17], [1.3, 0.08, 0.08], [1.45, 0.06, 0.06],
];
const SIDES = 16;
const LIGHT = unit(point(-0.45, -0.6, -0.65));
export const BODY_HEIGHT = SECTIONS.at(-1)[0];

/** Half the width of the face: a fan is narrower there than anywhere else. */
export function halfFaceMm(plane) {
  const { outline } = plane;
  const { top, height, width } = boundsOf(outline);
  return Math.max(boundsOf(outline.filter(({ y }) => y < top + 0.02 * height)).width, 0.12 * width) / 2;
}

export function drawProbe(context, plane, probeToView) {
  const toView = probeToView.scale3d(halfFaceMm(plane));
  const squarish = (value) => Math.sign(value) * Math.abs(value) ** 0.55;
  const rings = SECTIONS.map(([height, width, thickness]) =>
    Array.from({ length: SIDES }, (_, side) => {
      const angle = (2 * Math.PI * (side + 0.5)) / SIDES;
      const [x, z] = [width * squarish(Math.cos(angle)), thickness * squarish(Math.sin(angle))];
      return toView.transformPoint(point(x, -height, z));
    }),
  );
  const faces = rings.slice(1).flatMap((upper, level) =>
    upper.map((corner, side) => {
      const next = (side + 1) % SIDES;
      return { corners: [rings[level][side], corner, upper[next], rings[level][next]], lens: level === 0 };
    }),
  );
  faces.push({ corners: rings[0], lens: true }, { corners: rings.at(-1).toReversed() });
  for (const face of faces) {
    const [a, b, c, d] = face.corners;
    face.normal = unit(cross(minus(d, b), minus(c, a)));
    face.depth = a.z + c.z;
  }
  for (const { corners, normal, lens } of faces.filter((face) => face.normal.z < 0).sort((a, b) => b.depth - a.depth)) {
    const light = (lens ? 0.45 : 1) * (62 + 28 * dotProduct(normal, LIGHT));
    context.fillStyle = context.strokeStyle = `hsl(212 18% ${light}%)`;
    context.beginPath();
    trace(context, corners, true);
    context.fill();
    context.stroke();
  }
  const [front, back] = [-0.17, 0.17].map((z) => toView.transformPoint(point(-0.8, -0.2, z)));
  dot(context, front.z < back.z ? front : back, 0.08 * Math.hypot(toView.m11, toView.m12, toView.m13), "#0f9d8f");
}
