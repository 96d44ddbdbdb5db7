// Following a drag with a mouse, pen or finger.

/** `begin(event)` returns the function that hears each move, as (right, down, event) in CSS pixels. */
export function onDrag(element, begin) {
  let held = null;
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    held = { last: event, move: begin(event) };
  });
  // Browsers hold pointermove back until the next frame. Where pointerrawupdate exists, it comes at once.
  element.addEventListener("onpointerrawupdate" in element ? "pointerrawupdate" : "pointermove", (event) => {
    if (held?.last.pointerId !== event.pointerId) return;
    const [right, down] = [event.clientX - held.last.clientX, event.clientY - held.last.clientY];
    held.last = event;
    if (right || down) held.move(right, down, event);
  });
  element.addEventListener("lostpointercapture", () => (held = null));
  element.addEventListener("contextmenu", (event) => event.preventDefault());
}

/** `turned(notches)` is positive when the wheel rolls away from the user. */
export function onWheel(element, turned) {
  const listener = (event) => {
    event.preventDefault();
    turned(-(event.deltaY || event.deltaX) / (event.deltaMode ? 3 : 100), event);
  };
  element.addEventListener("wheel", listener, { passive: false });
}
