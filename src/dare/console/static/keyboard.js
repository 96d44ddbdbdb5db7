// Steering by key. A press is one step, and a held key glides. Keys go by position, whatever the layout.

import { $, animation } from "./dom.js";
import { MOTIONS } from "./probe.js";

const GLIDE_AFTER_MS = 180;
const FINE = 0.2;
const BINDINGS = new Map(
  Object.entries(MOTIONS).flatMap(([name, { keys }]) => keys.map((code, up) => [code, { name, sign: up ? 1 : -1 }])),
);

/** `actions` is a Map from other key codes to functions. `clutch(held)` follows the space bar. */
export function useKeyboard(probe, actions, clutch) {
  const heldSince = new Map();
  let pace = 1;
  let tabbed = false;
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
    const code = isUndo(event) ? "KeyZ" : event.code;
    pace = event.shiftKey ? FINE : 1;
    tabbed ||= code === "Tab";
    if (event.metaKey) heldSince.clear(); // macOS sends no keyup while Command is down.
    if (!isOurs(event, tabbed) || !(BINDINGS.has(code) || actions.has(code) || code === "Space")) return;
    event.preventDefault();
    if (event.repeat) return;
    if (code === "Space") return holdSpace(true);
    if (actions.has(code)) return actions.get(code)();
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
  addEventListener("pointerdown", () => (tabbed = false), true);
}

const isUndo = ({ key, ctrlKey, metaKey }) => (ctrlKey || metaKey) && key === "z";

/** A control that was reached with Tab keeps the keys that it uses. One that was clicked leaves them to the probe. */
function isOurs(event, tabbed) {
  const { code, target, ctrlKey, metaKey, altKey } = event;
  if (altKey || target.matches(".typed") || $("dialog[open]")) return false;
  if (ctrlKey || metaKey) return isUndo(event);
  if (tabbed && target.matches("select, [type=range]")) return !/^(Arrow|Space|Home)/.test(code);
  return !(tabbed && target.matches("button, input") && code === "Space");
}
