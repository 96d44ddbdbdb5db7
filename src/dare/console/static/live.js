// The late image from the remote site, with its age. Ages arrive as durations, so no two clocks are compared.

import { $, Signal, setText } from "./dom.js";
import { Plane, fromRows } from "./geometry.js";
import { Screen } from "./screen.js";

const STALLED_AFTER_MS = 2500;
const UPDATE_MS = 100;

export class Live {
  shown = new Signal();
  /** Where the live frame was taken. */
  plane = null;
  #screen;
  #site = null;
  #segment = null;
  #arrival = null;

  constructor(link, shading) {
    this.#screen = new Screen($("#live-screen"), shading, "live");
    link.on("live", (header, pixels) => this.#takeFrame(header, pixels));
    link.on("status", ({ site }) => this.#takeStatus(site));
    link.on("hello", () => {
      this.#site = this.#arrival = this.plane = null;
      this.#screen.clear();
    });
    $("#site-controls").addEventListener("input", () => {
      link.send({ type: "site", delay_s: $("#delay").valueAsNumber, joining: $("#joining").checked });
    });
    setInterval(() => this.#showAge(), UPDATE_MS);
  }

  #takeFrame({ segment, image_to_world, age_s }, pixels) {
    this.#arrival = { ageS: age_s, at: performance.now() };
    if (!pixels.length) return;
    if (segment) this.#segment = { ...segment, index: this.#arrival.at };
    this.plane = Plane.of(fromRows(image_to_world.flat()), this.#segment);
    this.#screen.show(this.plane, pixels);
    this.shown.emit();
  }

  #takeStatus(site) {
    this.#site = site;
    $("#live").hidden = !site;
    if (!site) return;
    setText($("#site-name"), site.name);
    $("#site-controls").hidden = site.delay_s === undefined;
    if (site.delay_s === undefined) return;
    if (!$("#delay").matches(":active")) $("#delay").value = site.delay_s;
    setText($("#delay-text"), `${site.delay_s.toFixed(2)} s`);
    Object.assign($("#joining"), { checked: site.joining, disabled: site.full });
  }

  #showAge() {
    if (!this.#site) return;
    const { name, connected, problem, age_is_floor } = this.#site;
    const sinceMs = performance.now() - this.#arrival?.at;
    $("#live").classList.toggle("stalled", !(connected && sinceMs < STALLED_AFTER_MS));
    const ageS = this.#arrival?.ageS + sinceMs / 1000;
    setText($("#live-age"), this.#arrival ? `${age_is_floor ? "≥ " : ""}${ageS.toFixed(1)} s old` : "");
    const waiting = connected
      ? { title: problem ? "No live image" : "Waiting for a frame", text: problem ?? "The site is connected." }
      : { title: "Not connected", text: problem ?? `Still trying to reach ${name}.` };
    this.#screen.notify(connected && this.#arrival && !problem ? null : waiting);
  }
}
