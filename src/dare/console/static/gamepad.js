// Steering with a gamepad, in the standard layout.

import { animation } from "./dom.js";
import { MOTIONS } from "./probe.js";

const DEAD_ZONE = 0.12;
const [A, B, LEFT_BUMPER, RIGHT_BUMPER, LEFT_TRIGGER, RIGHT_TRIGGER] = [0, 1, 4, 5, 6, 7];

/** Squared beyond the dead zone, so that small movements are fine ones. */
function shaped(deflection = 0) {
  return Math.sign(deflection) * (Math.max(0, Math.abs(deflection) - DEAD_ZONE) / (1 - DEAD_ZONE)) ** 2;
}

export function useGamepad(probe, clutch) {
  let before = [];
  const poll = animation((seconds) => {
    // Other layouts can rest with an axis at full deflection, which would carry the probe away.
    const pad = navigator.getGamepads?.().find((candidate) => candidate?.mapping === "standard");
    const buttons = pad?.buttons.map((button) => button.value) ?? [];
    if (buttons[A] && !before[A]) probe.snap();
    if (!buttons[B] !== !before[B]) clutch(Boolean(buttons[B]));
    before = buttons;
    if (!pad) return false;
    const deflections = {
      slide: shaped(pad.axes[0]),
      sweep: -shaped(pad.axes[1]),
      rock: shaped(pad.axes[2]),
      fan: -shaped(pad.axes[3]),
      compress: shaped(buttons[RIGHT_TRIGGER]) - shaped(buttons[LEFT_TRIGGER]),
      rotate: shaped(buttons[RIGHT_BUMPER]) - shaped(buttons[LEFT_BUMPER]),
    };
    const moving = Object.entries(deflections).filter(([, amount]) => amount);
    const steps = moving.map(([name, amount]) => [name, amount * MOTIONS[name].speed * seconds]);
    if (steps.length) probe.nudge(Object.fromEntries(steps));
    return true;
  });
  addEventListener("gamepadconnected", poll);
  poll();
}
