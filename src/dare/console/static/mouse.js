// Steering and measuring on the preview. Within the image's plane, the tissue follows the pointer.

import { $, choice } from "./dom.js";
import { onDrag, onWheel } from "./drag.js";
import { MOTIONS } from "./probe.js";

const DEGREES_PER_PX = 0.12;
const DRAGS = {
  shift: (right, down, mmPerPx) => ({ slide: -right * mmPerPx, sweep: -down * mmPerPx }),
  tilt: (right, down) => ({ rock: -right * DEGREES_PER_PX, fan: -down * DEGREES_PER_PX }),
  twist: (right, down, mmPerPx) => ({ rotate: 2 * right * DEGREES_PER_PX, compress: -down * mmPerPx }),
};

/** Returns the function that turns the caliper on or off. */
export function useMouse(screens, probe) {
  let tool;
  const showCaliper = (ends) => screens.forEach((screen) => screen.measure(ends));
  const choose = choice($("#tools"), (value) => {
    tool = value;
    $("#panes").classList.toggle("measuring", tool === "caliper");
  });
  choose("shift");

  // A measurement belongs to the image it was made on.
  probe.moved.listen(() => showCaliper(null));

  for (const screen of screens) {
    onDrag(screen.field, (start) => {
      if (tool === "caliper" && start.button === 0 && screen.plane) {
        const from = screen.pointMm(start);
        showCaliper(null);
        return (_right, _down, event) => showCaliper([from, screen.pointMm(event)]);
      }
      return (right, down, { buttons, altKey, shiftKey }) => {
        const drag = buttons & 2 || altKey ? DRAGS.twist : shiftKey ? DRAGS.tilt : (DRAGS[tool] ?? DRAGS.shift);
        probe.nudge(drag(right, down, screen.mmPerPx));
      };
    });
    onWheel(screen.field, (notches, { shiftKey }) => {
      const motion = shiftKey ? "fan" : "sweep";
      probe.nudge({ [motion]: notches * MOTIONS[motion].step });
    });
    screen.field.addEventListener("dblclick", () => tool !== "caliper" && probe.snap());
  }
  return () => choose(tool === "caliper" ? "shift" : "caliper");
}
