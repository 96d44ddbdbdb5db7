// Following a drag with a mouse, pen or finger, and a pinch with two fingers.

import { point } from "./geometry.js";

/** A finger must go this far before it drags: it may only be tapping, or be the first of a pinch. */
const FINGER_SLOP_PX = 6;

/**
 * `begin(event)` returns { move, end, cancel }, of which the last two are optional. `move` hears (right, down, event)
 * in CSS pixels. A second finger cancels the drag, and `pinched(ratio, from, to)` then hears both fingers move.
 */
export function onDrag(element, begin, pinched = () => {}) {
  /** The last event of each pointer that is down. */
  const pointers = new Map();
  let drag = null;
  let undecided = false;

  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    drag?.cancel?.();
    drag?.end?.();
    undecided = pointers.size === 1 && event.pointerType === "touch";
    drag = pointers.size === 1 && !undecided ? begin(event) : null;
  });
  // Browsers hold pointermove back until the next frame. Where pointerrawupdate exists, it comes at once.
  element.addEventListener("onpointerrawupdate" in element ? "pointerrawupdate" : "pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (undecided && Math.hypot(right, down) < FINGER_SLOP_PX) return;
    if (undecided) [drag, undecided] = [begin(last), false];
    const other = pointers.size === 2 && [...pointers.values()].find((pointer) => pointer !== last);
    pointers.set(event.pointerId, event);
    if (other) pinched(apartPx(event, other) / apartPx(last, other), between(last, other), between(event, other));
    else if (right || down) drag?.move(right, down, event);
  });
  element.addEventListener("pointerup", (event) => undecided && (drag = begin(event)));
  element.addEventListener("lostpointercapture", ({ pointerId }) => {
    pointers.delete(pointerId);
    drag?.end?.();
    [drag, undecided] = [null, false];
  });
  element.addEventListener("contextmenu", (event) => event.preventDefault());
}

const apartPx = (a, b) => Math.max(1, Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY));
const between = (a, b) => point((a.clientX + b.clientX) / 2, (a.clientY + b.clientY) / 2);

/** Where a pointer is in the window. */
export const pointerAt = ({ clientX, clientY }) => point(clientX, clientY);

/** A point of the window, from an element's top left corner. */
export function inside(element, { x, y }) {
  const { left, top } = element.getBoundingClientRect();
  return point(x - left, y - top);
}

/** `turned(notches)` is positive when the wheel rolls away from the user. */
export function onWheel(element, turned) {
  const listener = (event) => {
    event.preventDefault();
    turned(-(event.deltaY || event.deltaX) / (event.deltaMode ? 3 : 100), event);
  };
  element.addEventListener("wheel", listener, { passive: false });
}
