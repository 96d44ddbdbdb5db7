// Taking moves back. One step is a drag, a click, a run of one key, or any movement between pauses.

import { $ } from "./dom.js";

const PAUSE_MS = 1000;
const MOST_STEPS = 200;
const SAME_MM = 0.01;

/** Returns the function that takes back one step. */
export function useUndo(probe) {
  const steps = [];
  let last = null;
  let movedAt = -Infinity;
  let lastKey = null;
  const beginStep = () => (movedAt = -Infinity);
  const onKey = ({ code }) => {
    if (code !== lastKey) beginStep();
    lastKey = code;
  };
  const show = () => $("#undo").toggleAttribute("disabled", !steps.length);

  probe.moved.listen(() => {
    const { grip, plane } = probe;
    if (!plane) steps.length = 0;
    else if (last && plane.distanceMm(last.plane) > 0) {
      if (performance.now() - movedAt > PAUSE_MS) steps.push(last);
      if (steps.length > MOST_STEPS) steps.shift();
      movedAt = performance.now();
    }
    last = plane && { grip, plane };
    show();
  });
  addEventListener("pointerdown", beginStep, true);
  addEventListener("keydown", onKey, true);

  return () => {
    while (steps.at(-1)?.plane.distanceMm(probe.plane) < SAME_MM) steps.pop();
    last = null;
    beginStep();
    if (steps.length) probe.takeUp(steps.pop().grip);
    else probe.moved.emit();
  };
}
