// What a scanner draws around its picture: depth scale, orientation mark, grey bar and caliper.

import { dot, font, ink, roundStep, stroke } from "./canvas.js";
import { clamp } from "./dom.js";
import { boundsOf, fitted, length, minus, plus, point } from "./geometry.js";

/**
 * Where the picture goes in a field, with room left for its marks, whose text has the size `em`.
 * `box` is the part of the field that it fills, and `centre` the point of the probe's frame in the middle of that.
 */
export function layOut(plane, width, height, em, { factor, centre: wanted } = { factor: 1, centre: point(0, 0) }) {
  const [left, top, right, bottom] = [2.2, 1.7, 3.4, 0.8].map((margin) => margin * em);
  const room = boundsOf([point(left, top), point(width - right, height - bottom)]);
  const picture = boundsOf(plane.outline);
  const scale = factor * fitted(picture, left, top, room.width, room.height).a;
  const half = point(
    Math.min(picture.width, room.width / scale) / 2,
    Math.min(picture.height, room.height / scale) / 2,
  );
  const centre = point(
    clamp(wanted.x, picture.left + half.x, picture.right - half.x),
    clamp(wanted.y, picture.top + half.y, picture.bottom - half.y),
  );
  const toField = new DOMMatrix()
    .translate(left + room.width / 2, top + room.height / 2)
    .scale(scale)
    .translate(-centre.x, -centre.y);
  const box = boundsOf([minus(centre, half), plus(centre, half)].map((corner) => toField.transformPoint(corner)));
  return { toField, box, centre, em, width, height, zoomed: factor > 1 };
}

export function drawMarks(context, plane, layout, colour, caliper) {
  const { toField, box, em } = layout;
  if (caliper) drawCaliper(context, caliper, toField, em);
  if (layout.zoomed) blackenMargins(context, layout);
  Object.assign(context, { font: font(0.85 * em), textAlign: "left", textBaseline: "middle" });
  if (!plane.unscaled) drawDepthScale(context, box, toField, em);
  drawGreyBar(context, box, em);
  const { top, height } = boundsOf(plane.outline);
  const leftOfFace = boundsOf(plane.outline.filter(({ y }) => y < top + 0.02 * height)).left;
  const markX = clamp(toField.transformPoint(point(leftOfFace, 0)).x, box.left, box.left + 0.35 * box.width);
  dot(context, point(markX + 0.4 * em, box.top - 0.8 * em), 0.36 * em, colour);
  if (!caliper) return;
  // Above the picture, the reading hides nothing.
  Object.assign(context, { font: `600 ${font(1.15 * em)}`, textAlign: "right", fillStyle: ink("accent") });
  context.fillText(caliperText(caliper), box.right, box.top - 0.8 * em);
}

function blackenMargins(context, { box, width, height }) {
  context.beginPath();
  context.rect(0, 0, width, height);
  context.rect(box.left, box.top, box.width, box.height);
  context.fillStyle = "#000";
  context.fill("evenodd");
}

function drawDepthScale(context, box, toField, em) {
  const pxPerMm = toField.a;
  const labelMm = roundStep((3.2 * em) / pxPerMm);
  const x = Math.round(box.right + 0.55 * em);
  context.fillStyle = ink("quiet");
  const parts = labelMm.toExponential().startsWith("2") ? 4 : 5;
  const tickPx = (labelMm * pxPerMm) / parts;
  for (let tick = Math.max(0, Math.ceil((box.top - 1 - toField.f) / tickPx)); ; tick++) {
    const y = toField.f + tick * tickPx;
    if (!(y <= box.bottom + 1)) break;
    context.fillRect(x, Math.floor(y), (tick % parts ? 0.25 : 0.6) * em, 1);
    if (tick % parts === 0) context.fillText(+((tick / parts) * labelMm).toPrecision(6), x + 0.9 * em, y + 1);
  }
  context.fillText("mm", x + 0.6 * em, box.top - em);
}

function drawGreyBar(context, box, em) {
  const height = Math.min(0.3 * box.height, 11 * em);
  const ramp = context.createLinearGradient(0, box.top, 0, box.top + height);
  ramp.addColorStop(0, "#fff");
  ramp.addColorStop(1, "#0a0a0a");
  context.fillStyle = ramp;
  context.fillRect(Math.round(box.left - 1.3 * em), box.top, Math.round(0.45 * em), height);
}

function drawCaliper(context, endsMm, toField, em) {
  const ends = endsMm.map((end) => toField.transformPoint(end));
  const arm = 0.5 * em;
  for (const [colour, width] of [
    ["#000a", 3.5],
    [ink("accent"), 1.5],
  ]) {
    stroke(context, ends, colour, { width, dash: [2, 6] });
    for (const { x, y } of ends) {
      stroke(context, [point(x - arm, y), point(x + arm, y)], colour, { width });
      stroke(context, [point(x, y - arm), point(x, y + arm)], colour, { width });
    }
  }
}

export const caliperMm = ([from, to]) => length(minus(to, from));
export const caliperText = (ends) => `${caliperMm(ends).toFixed(1)} mm`;
