// The probe that the sonographer holds: a recorded frame, and six movements away from it.

import { Signal, clamp } from "./dom.js";
import { axis, degrees, fromRows, point, toRows } from "./geometry.js";

/** `keys` are the codes that lower and raise each. `step` is one key press, and `speed` a second of holding. */
export const MOTIONS = {
  slide: { unit: "mm", keys: ["KeyA", "KeyD"], step: 0.5, speed: 15, hint: "Along the probe's face" },
  sweep: { unit: "mm", keys: ["KeyS", "KeyW"], step: 0.5, speed: 12, hint: "Across the image plane" },
  compress: { unit: "mm", keys: ["KeyR", "KeyF"], step: 0.5, speed: 8, hint: "Into the body" },
  rock: { unit: "°", keys: ["ArrowLeft", "ArrowRight"], step: 1, speed: 25, hint: "Leaning within the image plane" },
  fan: { unit: "°", keys: ["ArrowDown", "ArrowUp"], step: 1, speed: 25, hint: "Leaning out of the image plane" },
  rotate: { unit: "°", keys: ["KeyQ", "KeyE"], step: 1, speed: 40, hint: "Turning about the beam" },
};
export const FARTHEST_MM = 5000;

const AT_REST = { slide: 0, sweep: 0, compress: 0, rock: 0, fan: 0, rotate: 0 };
const withinHalfTurn = (angleDeg) => angleDeg - 360 * Math.ceil(angleDeg / 360 - 0.5);

/**
 * Its `grip` says all about it, and is replaced on every move:
 * - `frame` and `anchor`: the number and the plane of the recorded frame that it last stood on;
 * - `upright`: its pose after sliding, sweeping and rotating, but before it compresses and leans;
 * - `readings`: the sum of each motion since. A control therefore changes its own reading alone, in any position.
 */
export class Probe {
  moved = new Signal();
  /** Null until the exam has a frame, as is `plane`. */
  grip = null;
  plane = null;
  #exam;
  #skin;
  #nearestFrame = null;

  constructor(exam, skin) {
    this.#exam = exam;
    this.#skin = skin;
    exam.changed.listen((replaced) => {
      if (!exam.length) this.#hold(null);
      else if (!this.grip) this.goTo(exam.home);
      else if (replaced) this.takeUp(this.grip);
    });
  }

  get onFrame() {
    return this.plane.distanceMm(this.grip.anchor) < 0.01;
  }

  /** The recorded frame beside it. Turning and leaning do not change which that is. */
  get nearestFrame() {
    return (this.#nearestFrame ??= this.#exam.nearest(this.plane));
  }

  /** Its grip as JSON, tied to the patient wherever she has moved. */
  get state() {
    if (!this.grip) return null;
    const { frame, anchor, upright, readings } = this.grip;
    const onPatient = (pose) => toRows(this.#exam.movement.inverse().multiply(pose)).flat();
    return { frame, anchor: onPatient(anchor.probeToWorld), upright: onPatient(upright), readings };
  }

  set state({ frame, anchor, upright, readings }) {
    if (!this.#exam.length) return;
    const inWorld = (rows) => this.#exam.movement.multiply(fromRows(rows));
    const like = this.#exam.plane(Math.min(frame, this.#exam.length - 1));
    this.takeUp({ anchor: like.at(inWorld(anchor)), upright: inWorld(upright), readings });
  }

  /** What tells the server where it is. */
  asRequest() {
    return { image_to_world: toRows(this.plane.imageToWorld), like: this.grip.frame };
  }

  /** Returns to an earlier grip. The exam may have changed since, so its frame is looked up again. */
  takeUp({ anchor, upright, readings }) {
    if (!this.#exam.length) return;
    const frame = this.#exam.nearest(anchor);
    this.#nearestFrame = null;
    this.#hold({ frame, anchor: this.#exam.plane(frame), upright, readings });
  }

  /** Stands on a recorded frame, or at `pose` with readings that count from that frame. */
  goTo(frame, pose = null) {
    if (!this.#exam.length) return;
    const anchor = this.#exam.plane(frame);
    const grip = { frame, anchor, upright: anchor.probeToWorld, readings: AT_REST };
    this.#nearestFrame = frame;
    this.#hold(pose ? placed(grip, pose) : grip);
  }

  snap() {
    if (this.plane) this.goTo(this.#exam.nearest(this.plane));
  }

  /** Moves along the sweep, and is held there as it was here: a long-axis view stays one. */
  carryTo(frame) {
    const held = this.#exam.plane(this.nearestFrame).probeToWorld.inverse().multiply(this.plane.probeToWorld);
    held.m43 = 0;
    this.goTo(frame, this.#exam.plane(frame).probeToWorld.multiply(held));
  }

  /** Slide and sweep turn with the probe, but stay on the skin however it leans. */
  nudge(steps) {
    if (!this.grip) return;
    const before = this.grip.readings;
    const readings = { ...before };
    for (const [name, step] of Object.entries(steps)) readings[name] = within(name, before[name] + step);
    let { upright } = this.grip;
    if (steps.slide || steps.sweep) {
      upright = this.#skin.slide(
        upright,
        readings.slide - before.slide,
        readings.sweep - before.sweep,
        before.compress,
      );
      this.#nearestFrame = null;
    }
    this.#hold({ ...this.grip, upright: upright.rotateAxisAngle(0, 1, 0, steps.rotate ?? 0), readings });
  }

  setReading(name, value) {
    if (this.grip) this.nudge({ [name]: value - this.grip.readings[name] });
  }

  place(probeToWorld) {
    this.#nearestFrame = null;
    this.#hold(placed(this.grip, probeToWorld));
  }

  #hold(grip) {
    this.plane = grip && grip.anchor.at(poseOf(grip));
    this.grip = grip;
    this.moved.emit();
  }
}

function within(name, reading) {
  return MOTIONS[name].unit === "°" ? withinHalfTurn(reading) : clamp(reading, -FARTHEST_MM, FARTHEST_MM);
}

function poseOf({ upright, readings: { compress, fan, rock } }) {
  return upright.translate(0, compress, 0).rotateAxisAngle(1, 0, 0, fan).rotateAxisAngle(0, 0, 1, -rock);
}

/** The grip after the six motions that lead from `grip` to a pose. */
function placed(grip, probeToWorld) {
  const move = grip.upright.inverse().multiply(probeToWorld);
  const [shift, rotate] = [axis(move, 4), degrees(Math.atan2(move.m31, move.m33))];
  const onSkin = new DOMMatrix().rotateAxisAngle(0, 1, 0, -rotate).transformPoint(point(shift.x, 0, shift.z));
  const readings = {
    slide: grip.readings.slide + onSkin.x,
    sweep: grip.readings.sweep + onSkin.z,
    compress: shift.y,
    rock: -degrees(Math.atan2(move.m12, move.m22)),
    fan: degrees(Math.asin(clamp(-move.m32, -1, 1))),
    rotate: withinHalfTurn(grip.readings.rotate + rotate),
  };
  return { ...grip, upright: grip.upright.translate(shift.x, 0, shift.z).rotateAxisAngle(0, 1, 0, rotate), readings };
}
