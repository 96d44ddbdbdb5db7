// What a scanner draws around its picture: depth scale, orientation mark, grey bar and caliper.

import { dot, font, ink, roundStep, stroke } from "./canvas.js";
import { clamp } from "./dom.js";
import { boundsOf, fitted, point } from "./geometry.js";

/** Where the picture goes in a field, with room left for its marks. `em` is the size of their text. */
export function probeToField(plane, width, height, em) {
  const [left, top, right, bottom] = [2.2, 1.7, 3.4, 0.8].map((margin) => margin * em);
  return fitted(boundsOf(plane.outline), left, top, width - left - right, height - top - bottom);
}

export function drawMarks(context, plane, toField, em, colour, caliper) {
  const outline = plane.outline.map((corner) => toField.transformPoint(corner));
  const box = boundsOf(outline);
  context.font = font(0.85 * em);
  context.textBaseline = "middle";
  drawDepthScale(context, box, toField, em);
  drawGreyBar(context, box, em);
  const leftOfFace = Math.min(...outline.filter(({ y }) => y < box.top + 0.02 * box.height).map(({ x }) => x));
  dot(context, point(leftOfFace + 0.4 * em, box.top - 0.8 * em), 0.36 * em, colour);
  if (caliper) drawCaliper(context, caliper, toField, box, em);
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

function drawCaliper(context, [from, to], toField, box, em) {
  const ends = [from, to].map((end) => toField.transformPoint(end));
  const arm = 0.5 * em;
  for (const [colour, width] of [["#000a", 3.5], [ink("accent"), 1.5]]) {
    stroke(context, ends, colour, { width, dash: [3, 4] });
    for (const { x, y } of ends) {
      stroke(context, [point(x - arm, y), point(x + arm, y)], colour, { width });
      stroke(context, [point(x, y - arm), point(x, y + arm)], colour, { width });
    }
  }
  const text = caliperText([from, to]);
  context.font = `600 ${font(1.05 * em)}`;
  const width = context.measureText(text).width + em;
  const x = clamp(ends[1].x + em, box.left, box.right - width);
  const y = clamp(ends[1].y + 1.5 * em, box.top + em, box.bottom - em);
  context.beginPath();
  context.roundRect(x, y - 0.85 * em, width, 1.7 * em, 0.3 * em);
  context.fillStyle = "#000c";
  context.fill();
  context.fillStyle = ink("accent");
  context.fillText(text, x + em / 2, y + 1);
}

export function caliperText([from, to]) {
  return `${Math.hypot(to.x - from.x, to.y - from.y).toFixed(1)} mm`;
}
