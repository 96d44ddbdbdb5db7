// The preview: asks the server for the probe's plane, and shows the answers in one pane or two.

import { whyBlank } from "./blank.js";
import { $, Signal } from "./dom.js";
import { toRows } from "./geometry.js";
import { Screen } from "./screen.js";

const BLANK_ABOVE = 0.98;
const QUIET_MS = 40;
/** Several requests to a frame leave it a fresh image when one is late. More than this would only take CPU time. */
const LEAST_GAP_MS = 4;

export class Preview {
  /** Emits the server's answer once it is on the canvas. */
  shown = new Signal();
  screens;
  /** What each screen shows: { method, options, reslice_ms or error }. */
  panes = [];
  #link;
  #exam;
  #probe;
  #methods;
  #builds = {};
  #asked = null;
  #outdated = false;
  #serial = 0;
  #refreshTimer;
  #sendTimer;
  #sentAt = -Infinity;

  constructor({ link, exam, probe, shading, methods }) {
    this.#link = link;
    this.#exam = exam;
    this.#probe = probe;
    this.#methods = methods;
    this.screens = [0, 1].map(() => new Screen($("#panes"), shading, "accent"));
    probe.moved.listen(() => this.#ask());
    methods.changed.listen(() => this.#ask());
    link.on("view", (header, payload) => this.#show(header, payload));
    link.on("status", ({ builds }) => this.#takeBuilds(builds));
    link.state.listen(() => (this.#asked = null));
    link.on("error", () => (this.#asked = null));
    this.screens[1].element.hidden = true;
  }

  get upToDate() {
    return !this.#outdated && !this.#asked;
  }

  // One request is out at a time, and the next carries the newest pose, so that no queue can form.
  #ask() {
    const { plane } = this.#probe;
    this.#outdated = true;
    if (!plane) {
      this.screens.forEach((screen) => screen.clear());
      return this.#explain();
    }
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
    const request = { type: "view", id: ++this.#serial, segment: plane.segment.index, panes: this.#methods.panes };
    if (this.#link.send({ ...request, image_to_world: toRows(plane.imageToWorld) })) {
      this.#asked = plane;
      this.#outdated = false;
    }
  }

  #show(answer, payload) {
    if (answer.id !== this.#serial) return;
    const plane = this.#asked;
    this.#asked = null;
    if (this.#outdated) this.#ask();
    if (!plane || !this.#probe.plane) return;
    const size = plane.segment.crop.rows * plane.segment.crop.columns;
    let taken = payload.byteOffset;
    const take = (Type, length) => {
      taken += length * Type.BYTES_PER_ELEMENT;
      return new Type(payload.buffer, taken - length * Type.BYTES_PER_ELEMENT, length);
    };
    this.panes = answer.panes;
    const runs = this.panes.map((pane) => take(Uint32Array, pane.runs ?? 0));
    this.screens.forEach((screen, index) => {
      screen.element.toggleAttribute("hidden", index >= this.panes.length);
      if (runs[index]?.length) screen.show(plane, take(Uint8Array, size), runs[index]);
      else if (screen.plane) screen.clear();
    });
    this.#explain();
    this.shown.emit(answer);
  }

  // A volume that has grown is shown again, unless the probe's next move does that anyway.
  #takeBuilds(builds) {
    const grown = Object.entries(builds).some(([method, { frames }]) => frames !== this.#builds[method]?.frames);
    this.#builds = builds;
    if (grown) this.#refreshTimer ??= setTimeout(() => this.#ask(), QUIET_MS);
    this.#explain();
  }

  #explain() {
    const panes = this.#probe.plane && this.panes.length ? this.panes : this.#methods.panes;
    panes.forEach((pane, index) => {
      const screen = this.screens[index];
      const build = this.#builds[pane.method] ?? {};
      screen.caption(pane.method, screen.plane ? this.#stateOf(build) : "");
      screen.notify(this.#noticeFor(pane, build, screen));
    });
  }

  #stateOf({ error, progress, device }) {
    if (error) return `not updated: ${error}`;
    return progress ? `updating, ${progress.percent}%` : device === "cuda" ? "GPU" : "";
  }

  #noticeFor({ method, error }, build, screen) {
    if (!this.#exam.known) return null;
    if (!this.#exam.length) {
      return { title: "This exam has no frames yet", text: "The preview starts with the first frame that arrives." };
    }
    if (screen.plane) return screen.shares.unknown > BLANK_ABOVE ? whyBlank(screen.plane, this.#exam, method) : null;
    if (error ?? build.error) return { title: `Method ${method} cannot show this`, text: error ?? build.error };
    const { label = "Preparing", percent = null } = build.progress ?? {};
    return { title: `Building ${method}`, text: `${label}. Everything else stays in use.`, percent };
  }
}
