// The help, which lists only what works on this page.

import { $, setText } from "./dom.js";

export function showHelp(methods) {
  for (const part of $("#help").querySelectorAll("[data-needs]")) part.hidden = !$(part.dataset.needs);
  setText($("#last-method-key"), String(methods.names.length));
  $("#help").showModal();
}
