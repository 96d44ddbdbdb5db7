// Why a preview is empty, wholly or in large part, and what to do about it.

import { describeContact } from "./contact.js";
import { clamp } from "./dom.js";
import { axis, degrees, dotProduct, point } from "./geometry.js";
import { unknownPixels } from "./shading.js";

const SAMPLES = 15;
const LIFTED_CLEAR_MM = 5;
const SWEPT_WITHIN_MM = 3;
/** The options by which a method leaves out turned frames, and the probe's axis that each compares. */
const GATES = { max_normal_deg: 3, max_inplane_deg: 1 };

/** For a pane, whose method has these controls. Returns { title, text }. */
export function whyEmpty(screen, exam, { method, contact }, { sliders, voxel_mm }) {
  if (describeContact(contact).off && contact.lift_mm > LIFTED_CLEAR_MM) {
    return { title: "The probe is off the skin", text: "Compress (F) brings it down." };
  }
  const { plane } = screen;
  const toWorld = plane.probeToWorld.multiply(plane.canvasToProbe);
  const { columns } = plane.segment.crop;
  const places = unknownPixels(screen.runs, SAMPLES).map((at) => point(at % columns, Math.floor(at / columns)));
  const sightings = places.map((place) => exam.closestTo(toWorld.transformPoint(place)));
  const { frame, apartMm } = sightings.sort((a, b) => a.apartMm - b.apartMm)[sightings.length >> 1];
  if (apartMm > SWEPT_WITHIN_MM) {
    const text = `The nearest frame is ${apartMm.toFixed(0)} mm away. Snap (N) goes back to the sweep.`;
    return { title: "Nothing was swept here", text };
  }
  const recorded = exam.plane(frame).probeToWorld;
  for (const { name, label, value } of sliders.filter(({ name }) => name in GATES)) {
    const agreement = dotProduct(axis(recorded, GATES[name]), axis(plane.probeToWorld, GATES[name]));
    const turnedDeg = degrees(Math.acos(clamp(Math.abs(agreement), 0, 1)));
    if (turnedDeg > value) {
      const text = `The frames here are turned by ${turnedDeg.toFixed(0)}°, too far for ${method}. Widen ${label}.`;
      return { title: "Not seen from this direction", text };
    }
  }
  const wider = sliders.find(({ name }) => name === "radius_mm")?.label ?? (voxel_mm && "Voxel size");
  const text = `The nearest is ${apartMm.toFixed(1)} mm away, too far for ${method}.`;
  return { title: "It lies between or beside the frames", text: wider ? `${text} Raise ${wider}.` : text };
}
