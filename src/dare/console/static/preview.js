// The preview: asks the server for the probe's plane, and shows the answers in one pane or two.

import { Commentary } from "./commentary.js";
import { $, Signal } from "./dom.js";
import { arraysIn } from "./link.js";
import { Screen } from "./screen.js";

const QUIET_MS = 40;
/** Several requests to a frame leave it a fresh image when one is late. More than this would only take CPU time. */
const LEAST_GAP_MS = 4;

export class Preview {
  /** Emits the server's answer once it is on the canvas. */
  shown = new Signal();
  screens;
  /** What each screen shows: { method, options, reslice_ms, contact }, or { method, error }. */
  panes = [];
  #link;
  #probe;
  #methods;
  #versions = "";
  #asked = null;
  #outdated = false;
  #serial = 0;
  #refreshTimer;
  #sendTimer;
  #sentAt = -Infinity;

  constructor(parts) {
    const { link, probe, shading, zoom, methods } = parts;
    this.#link = link;
    this.#probe = probe;
    this.#methods = methods;
    this.screens = [0, 1].map(() => new Screen($("#panes"), shading, "accent", zoom));
    this.screens[1].element.hidden = true;
    probe.moved.listen(() => this.#ask());
    methods.changed.listen(() => this.#ask());
    link.on("view", (header, payload) => this.#show(header, payload));
    link.on("status", (status) => this.#takeStatus(status));
    link.state.listen(() => (this.#asked = null));
    link.on("error", () => (this.#asked = null));
    new Commentary(this, parts);
  }

  get upToDate() {
    return !this.#outdated && !this.#asked;
  }

  /** How long the server has owed an answer. */
  get waitedMs() {
    return this.#asked ? performance.now() - this.#sentAt : 0;
  }

  // One request is out at a time, and the next carries the newest pose, so that no queue can form.
  #ask() {
    this.#outdated = true;
    if (!this.#probe.plane) return this.screens.forEach((screen) => screen.clear());
    if (this.#asked) return;
    clearTimeout(this.#sendTimer);
    const waitMs = this.#sentAt + LEAST_GAP_MS - performance.now();
    if (waitMs >= 1) this.#sendTimer = setTimeout(() => this.#send(), waitMs);
    else this.#send();
  }

  #send() {
    const { plane } = this.#probe;
    if (!plane) return;
    clearTimeout(this.#refreshTimer);
    this.#refreshTimer = null;
    this.#sentAt = performance.now();
    if (this.#link.send({ type: "view", id: ++this.#serial, panes: this.#methods.panes, ...this.#probe.asRequest() })) {
      this.#asked = plane;
      this.#outdated = false;
    }
  }

  #show(answer, payload) {
    if (answer.id !== this.#serial) return;
    const plane = this.#asked;
    this.#asked = null;
    if (this.#outdated || !plane) this.#ask();
    if (!plane || !this.#probe.plane) return;
    const { rows, columns } = plane.segment.crop;
    // The shapes differ if the exam's frames were renumbered while the request was on its way.
    if (answer.panes.some(({ shape }) => shape && (shape[0] !== rows || shape[1] !== columns))) return this.#ask();
    const take = arraysIn(payload);
    this.panes = answer.panes;
    const runs = this.panes.map((pane) => take(Uint32Array, pane.runs ?? 0));
    this.screens.forEach((screen, index) => {
      screen.element.toggleAttribute("hidden", index >= this.panes.length);
      if (runs[index]?.length) screen.show(plane, take(Uint8Array, rows * columns), runs[index]);
      else if (screen.plane) screen.clear();
    });
    this.shown.emit(answer);
  }

  // A volume or a patient that has changed is shown again, unless the probe's next move does that anyway.
  #takeStatus({ builds, following }) {
    const built = Object.values(builds).map(({ version }) => version);
    const versions = [...built, following?.alarm, following?.breathing_phase].join();
    if (versions !== this.#versions) this.#refreshTimer ??= setTimeout(() => this.#ask(), QUIET_MS);
    this.#versions = versions;
  }
}
