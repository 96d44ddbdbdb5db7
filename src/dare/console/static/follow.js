// Following a pose source. The probe repeats the device's movements, except while the clutch is held.

import { $, setText } from "./dom.js";
import { fromRows } from "./geometry.js";

/** Returns the function that holds or lets go of the clutch. */
export function followDevice(link, probe) {
  let last = null;
  let clutched = false;
  const clutch = (held) => ($("#clutch").ariaPressed = clutched = held);
  $("#clutch").addEventListener("click", () => clutch(!clutched));

  link.on("hello", () => (last = null));
  link.on("status", ({ pose_source: source }) => {
    $("#follow").hidden = !source;
    $("#follow").classList.toggle("stalled", !source?.connected);
    if (source) setText($("#follow-text"), source.connected ? source.name : "No pose source");
    if (!source?.connected) last = null;
  });
  link.on("device", ({ pose }) => {
    const deviceToBase = fromRows(pose.flat());
    if (last && !clutched && probe.plane) {
      probe.place(probe.plane.probeToWorld.multiply(last.inverse()).multiply(deviceToBase));
    }
    last = deviceToBase;
  });
  return clutch;
}
