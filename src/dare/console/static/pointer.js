// Steering, measuring and zooming on the preview. Within the image's plane, the tissue follows the pointer.

import { $, choice } from "./dom.js";
import { onDrag, onWheel, pointerAt } from "./drag.js";
import { minus, point } from "./geometry.js";
import { MOTIONS } from "./probe.js";

const DEGREES_PER_PX = 0.12;
const ZOOM_PER_NOTCH = 1.25;
const DRAGS = {
  shift: (right, down, mmPerPx) => ({ slide: -right * mmPerPx, sweep: -down * mmPerPx }),
  tilt: (right, down) => ({ rock: -right * DEGREES_PER_PX, fan: -down * DEGREES_PER_PX }),
  twist: (right, down, mmPerPx) => ({ rotate: 2 * right * DEGREES_PER_PX, compress: -down * mmPerPx }),
};

/** Returns the function that turns the caliper on or off. */
export function usePointer(screens, probe, caliper) {
  let tool;
  const choose = (value) => {
    press((tool = value));
    $("#panes").classList.toggle("measuring", tool === "caliper");
  };
  const press = choice($("#tools"), choose);
  choose("shift");

  const steer = (screen, { grip } = probe) => ({
    move(right, down, { buttons, altKey, shiftKey }) {
      const drag = buttons & 2 || altKey ? DRAGS.twist : shiftKey ? DRAGS.tilt : (DRAGS[tool] ?? DRAGS.shift);
      probe.nudge(drag(right, down, screen.mmPerPx));
    },
    cancel: () => grip && probe.takeUp(grip),
  });
  const shiftPicture = (screen) => ({
    move: (right, down, event) => screen.zoomBy(1, minus(pointerAt(event), point(right, down)), pointerAt(event)),
  });

  for (const screen of screens) {
    const begin = (start) => {
      if (start.ctrlKey || start.button === 1) return shiftPicture(screen);
      return tool === "caliper" && start.button === 0 && screen.plane ? caliper.grab(screen, start) : steer(screen);
    };
    onDrag(screen.field, begin, (ratio, from, to) => screen.zoomBy(ratio, from, to));
    onWheel(screen.field, (notches, event) => {
      // A pinch on a trackpad arrives as the wheel with Ctrl.
      if (event.ctrlKey || tool === "caliper") return screen.zoomBy(ZOOM_PER_NOTCH ** notches, pointerAt(event));
      const motion = event.shiftKey ? "fan" : "sweep";
      probe.nudge({ [motion]: notches * MOTIONS[motion].step });
    });
    screen.field.addEventListener("dblclick", () => tool !== "caliper" && probe.snap());
  }
  return () => choose(tool === "caliper" ? "shift" : "caliper");
}
