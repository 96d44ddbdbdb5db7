// The probe's six readings. Each can be typed, or turned by its scale, which never makes the probe jump.

import { $, TEXT_MS, clone, make, paced, signed, typedNumber } from "./dom.js";
import { onDrag } from "./drag.js";
import { FARTHEST_MM, MOTIONS } from "./probe.js";

const ARROWS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
const PER_PX = { mm: 0.1, "°": 0.25 };

export function showMotions(probe) {
  const shows = Object.keys(MOTIONS).map((name) => addRow(name, probe));
  probe.moved.listen(paced(TEXT_MS, () => shows.forEach((show) => show())));
}

/** Returns the function that brings the row up to date. */
function addRow(name, probe) {
  const { unit, keys, hint } = MOTIONS[name];
  const label = name[0].toUpperCase() + name.slice(1);
  const row = Object.assign(clone("#motion"), { title: hint });
  const [caption, scale, field, unitText] = row.children;
  caption.append(label, ...keys.map((code) => make("kbd", ARROWS[code] ?? code.at(-1))));
  unitText.append(unit);
  $("#motions").append(row);

  const limit = unit === "°" ? 180 : FARTHEST_MM;
  const slider = Object.assign($("input", scale), { name, min: -limit, max: limit, step: 0.1, ariaLabel: label });
  const reading = () => probe.grip?.readings[name] ?? 0;
  const set = (value) => probe.setReading(name, value);
  slider.addEventListener("input", () => set(slider.valueAsNumber));
  scale.addEventListener("dblclick", () => set(0));
  onDrag(scale, () => ({ move: (right) => probe.nudge({ [name]: right * PER_PX[unit] }) }));
  field.ariaLabel = `${label} in ${unit}`;
  const showTyped = typedNumber(field, () => signed(reading(), 1), set);

  let shown = null;
  const show = () => {
    if (shown === reading()) return;
    slider.value = shown = reading();
    scale.style.setProperty("--turned", `${Math.round(shown / PER_PX[unit])}px`);
    showTyped();
  };
  show();
  return show;
}
