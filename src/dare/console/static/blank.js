// Why a preview is blank, and what to do about it.

import { clamp } from "./dom.js";
import { axis, degrees, dotProduct, length, minus } from "./geometry.js";

const NEAR_MM = 3;
const ALIKE_DEG = 15;

export function whyBlank(plane, exam, method) {
  const nearest = exam.plane(exam.nearest(plane)).probeToWorld;
  const here = plane.probeToWorld;
  const apartMm = length(minus(axis(here, 4), axis(nearest, 4)));
  const agreement = Math.min(...[1, 2, 3].map((column) => dotProduct(axis(here, column), axis(nearest, column))));
  const turnedDeg = degrees(Math.acos(clamp(agreement, -1, 1)));
  if (apartMm > NEAR_MM && apartMm > turnedDeg / 3) {
    return {
      title: "Nothing was swept here",
      text: `The nearest frame is ${apartMm.toFixed(0)} mm away.\nPress N to go there.`,
    };
  }
  if (turnedDeg > ALIKE_DEG) {
    return {
      title: "Not seen from this direction",
      text: `The nearest frame is turned by ${turnedDeg.toFixed(0)}°, too far for ${method}. Press N to go there.`,
    };
  }
  return {
    title: "No frame is within reach",
    text: `The plane passes between or beside the frames, too far for ${method}. Press N to go to the nearest.`,
  };
}
