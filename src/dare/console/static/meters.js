// The reslice time and the frame rate, in the header.

import { $, setText } from "./dom.js";

const WINDOW_MS = 1000;
const PAUSE_MS = 150;
const UPDATE_MS = 250;

export function showMeters(preview) {
  let resliceMs = [];
  let drawnAt = [];
  let drawing = false;
  let plane = null;

  preview.shown.listen(({ panes }) => {
    const times = panes.flatMap((pane) => pane.reslice_ms ?? []);
    if (!times.length) return;
    resliceMs.push(times.reduce((sum, time) => sum + time));
    // The rate is that of one unbroken movement. Of several images within one frame of the display, one is seen.
    const moved = plane !== (plane = preview.screens[0].plane);
    if (drawing || !moved) return;
    drawing = true;
    const pauseMs = PAUSE_MS + resliceMs.at(-1);
    requestAnimationFrame((now) => {
      drawing = false;
      if (now - drawnAt.at(-1) > pauseMs) drawnAt = [];
      drawnAt.push(now);
    });
  });

  setInterval(() => {
    if (!resliceMs.length) return;
    setText($("#reslice-ms"), resliceMs.sort((a, b) => a - b)[resliceMs.length >> 1].toFixed(1));
    resliceMs = [];
    drawnAt = drawnAt.filter((time) => time > drawnAt.at(-1) - WINDOW_MS);
    const spanMs = drawnAt.at(-1) - drawnAt[0];
    if (spanMs > WINDOW_MS / 3) setText($("#frame-rate"), ((1000 * (drawnAt.length - 1)) / spanMs).toFixed(0));
  }, UPDATE_MS);
}
