// The probe that the sonographer holds: a recorded frame, and six movements away from it.

import { Signal, clamp } from "./dom.js";
import { degrees } from "./geometry.js";

/** `keys` are the codes that lower and raise each. `step` is one key press, and `speed` a second of holding. */
export const MOTIONS = {
  slide: { unit: "mm", keys: ["KeyA", "KeyD"], step: 0.5, speed: 15, range: 40 },
  sweep: { unit: "mm", keys: ["KeyS", "KeyW"], step: 0.5, speed: 12, range: 40 },
  compress: { unit: "mm", keys: ["KeyR", "KeyF"], step: 0.5, speed: 8, range: 20 },
  rock: { unit: "°", keys: ["ArrowLeft", "ArrowRight"], step: 1, speed: 25, range: 60 },
  fan: { unit: "°", keys: ["ArrowDown", "ArrowUp"], step: 1, speed: 25, range: 60 },
  rotate: { unit: "°", keys: ["KeyQ", "KeyE"], step: 1, speed: 40, range: 180 },
};

const AT_REST = { slide: 0, sweep: 0, compress: 0, rock: 0, fan: 0, rotate: 0 };
const FARTHEST_MM = 5000;
const withinHalfTurn = (angleDeg) => angleDeg - 360 * Math.round(angleDeg / 360);

export class Probe {
  moved = new Signal();
  /** Where the probe is. Null until the exam has a frame. */
  plane = null;
  frame = 0;
  offsets = AT_REST;
  #exam;
  #anchor = null;

  constructor(exam) {
    this.#exam = exam;
  }

  get onFrame() {
    return Object.values(this.offsets).every((offset) => offset === 0);
  }

  goTo(frame, offsets = AT_REST) {
    if (!this.#exam.length) return;
    this.frame = frame;
    this.#anchor = this.#exam.plane(frame);
    this.set(offsets);
  }

  snap() {
    if (this.plane) this.goTo(this.#exam.nearest(this.plane));
  }

  putDown() {
    this.plane = this.#anchor = null;
    this.moved.emit();
  }

  set(offsets) {
    if (!this.#anchor) return;
    this.offsets = { ...this.offsets, ...offsets };
    for (const [name, { unit }] of Object.entries(MOTIONS)) {
      const offset = this.offsets[name];
      this.offsets[name] = unit === "°" ? withinHalfTurn(offset) : clamp(offset, -FARTHEST_MM, FARTHEST_MM);
    }
    const { slide, sweep, compress, rock, fan, rotate } = this.offsets;
    const probeToWorld = this.#anchor.probeToWorld
      .translate(slide, compress, sweep)
      .rotateAxisAngle(0, 1, 0, rotate)
      .rotateAxisAngle(1, 0, 0, fan)
      .rotateAxisAngle(0, 0, 1, -rock);
    this.plane = this.#anchor.at(probeToWorld);
    this.moved.emit();
  }

  /** Slide and sweep turn with the probe, but stay on the skin however it leans. */
  nudge(steps) {
    const next = { ...AT_REST, ...steps };
    const along = new DOMMatrix().rotateAxisAngle(0, 1, 0, this.offsets.rotate);
    ({ x: next.slide, z: next.sweep } = along.transformPoint({ x: next.slide, z: next.sweep }));
    for (const name in next) next[name] += this.offsets[name];
    this.set(next);
  }

  place(probeToWorld) {
    const m = this.#anchor.probeToWorld.inverse().multiply(probeToWorld);
    this.set({
      slide: m.m41,
      compress: m.m42,
      sweep: m.m43,
      rotate: degrees(Math.atan2(m.m31, m.m33)),
      fan: degrees(Math.asin(clamp(-m.m32, -1, 1))),
      rock: -degrees(Math.atan2(m.m12, m.m22)),
    });
  }
}
