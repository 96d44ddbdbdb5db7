// Steering by key. A press is one step, and a held key glides. Keys go by position, whatever the layout.

import { $, animation } from "./dom.js";
import { MOTIONS } from "./probe.js";

const GLIDE_AFTER_MS = 180;
const FINE = 0.2;
const BINDINGS = new Map(
  Object.entries(MOTIONS).flatMap(([name, { keys }]) => keys.map((code, up) => [code, { name, sign: up ? 1 : -1 }])),
);

/** `actions` maps other key codes to functions. `clutch(held)` follows the space bar. */
export function useKeyboard(probe, actions, clutch) {
  const heldSince = new Map();
  let pace = 1;
  // Only a clutch that the space bar holds is let go here. The button's stays on while another window is in use.
  let spaceHeld = false;
  const holdSpace = (held) => held !== spaceHeld && clutch((spaceHeld = held));
  const glide = animation((seconds) => {
    const steps = {};
    for (const [code, since] of heldSince) {
      const { name, sign } = BINDINGS.get(code);
      if (performance.now() - since < GLIDE_AFTER_MS) continue;
      steps[name] = (steps[name] ?? 0) + sign * pace * MOTIONS[name].speed * seconds;
    }
    if (Object.keys(steps).length) probe.nudge(steps);
    return heldSince.size > 0;
  });

  addEventListener("keydown", (event) => {
    const { code } = event;
    pace = event.shiftKey ? FINE : 1;
    if (event.metaKey) heldSince.clear(); // macOS sends no keyup while Command is down.
    if (!isOurs(event) || !(BINDINGS.has(code) || code in actions || code === "Space")) return;
    event.preventDefault();
    if (event.repeat) return;
    if (code === "Space") return holdSpace(true);
    if (code in actions) return actions[code]();
    const { name, sign } = BINDINGS.get(code);
    probe.nudge({ [name]: sign * pace * MOTIONS[name].step });
    heldSince.set(code, performance.now());
    glide();
  });
  addEventListener("keyup", ({ code, shiftKey }) => {
    pace = shiftKey ? FINE : 1;
    heldSince.delete(code);
    if (code === "Space") holdSpace(false);
  });
  addEventListener("blur", () => {
    heldSince.clear();
    holdSpace(false);
  });

  // A control that was clicked hands the keys back to the probe. One reached with Tab keeps its own.
  addEventListener("click", ({ detail }) => {
    const control = document.activeElement;
    if (detail && control.matches(":is(header, main) :is(button, input)")) control.blur();
  });
}

function isOurs({ code, target, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey || $("dialog[open]")) return false;
  return !(target.matches("input, select, button") && /^(Arrow|Space|Home)/.test(code));
}
