// The page's copy of the exam: every frame's pose and segment, but no pixels.

import { Signal, clamp } from "./dom.js";
import { Plane, fromRows, landmarksPx, toRows } from "./geometry.js";
import { arraysIn } from "./link.js";

const PASS_COLOURS = ["#6aa9ff", "#b79cff", "#8fd18a", "#e8cf7a", "#e79ad0", "#f0955e", "#c4e3f7", "#a6b04e"];

export class Exam {
  changed = new Signal();
  /** Whether the server has described it yet. */
  known = false;
  length = 0;
  segments = [];
  /** Stretches of frames that share a segment: { segment, start, stop }. */
  runs = [];
  patientToWorld = null;
  /** How the patient has moved since the first frames were recorded. The poses here have moved with her. */
  movement = new DOMMatrix();
  /** The furthest that any frame reaches from its probe's face. */
  deepestMm = 0;
  #poses = new Float64Array(0);
  #segmentOf = [];

  constructor(link) {
    const takeAxes = ({ patient_to_world: rows }) => rows && (this.patientToWorld = fromRows(rows.flat()));
    link.on("patient", takeAxes);
    link.on("frames", takeAxes);
    link.on("frames", (header, payload) => this.#take(header, arraysIn(payload)));
  }

  #take({ first, count, first_segment, segments, movement }, take) {
    this.known = true;
    if (first === 0) this.movement = movement ? fromRows(movement.flat()) : new DOMMatrix();
    this.segments.length = first_segment;
    for (const segment of segments) this.segments.push(segment);
    this.length = first + count;
    if (this.#poses.length < 12 * this.length) {
      const roomier = new Float64Array(24 * this.length);
      roomier.set(this.#poses);
      this.#poses = roomier;
    }
    this.#poses.set(take(Float64Array, 12 * count), 12 * first);
    if (first === 0) [this.runs, this.deepestMm] = [[], 0];
    this.#segmentOf.length = first;
    for (const index of take(Int32Array, count)) {
      const segment = this.segments[index];
      if (this.runs.at(-1)?.segment !== segment) this.runs.push({ segment, start: this.#segmentOf.length });
      const at = 12 * this.#segmentOf.length;
      const rowMm = Math.hypot(this.#poses[at + 1], this.#poses[at + 5], this.#poses[at + 9]);
      this.deepestMm = Math.max(this.deepestMm, segment.crop.rows * rowMm);
      this.runs.at(-1).stop = this.#segmentOf.push(segment);
    }
    this.changed.emit(first === 0);
  }

  /** Tells this exam from another, also after it has grown or its patient has moved. */
  get signature() {
    const recorded = this.movement.inverse().multiply(this.plane(0).probeToWorld);
    return toRows(recorded).flat().map((number) => Math.round(1000 * number) + 0).join();
  }

  get passes() {
    return [...new Set(this.runs.map((run) => run.segment.pass))];
  }

  colourOf(pass) {
    return PASS_COLOURS[pass % PASS_COLOURS.length];
  }

  plane(index) {
    return Plane.of(fromRows(this.#poses.subarray(12 * index, 12 * index + 12)), this.#segmentOf[index]);
  }

  /** The frame that lies closest to `plane`, at both ends of the face and at half the depth. */
  nearest(plane) {
    const wanted = plane.landmarks;
    const poses = this.#poses;
    let [best, least] = [0, Infinity];
    for (const { segment, start, stop } of this.runs) {
      const pixels = landmarksPx(segment);
      for (let index = start; index < stop; index++) {
        let sum = 0;
        for (let k = 0, at = 12 * index; k < pixels.length; k++) {
          const { x: column, y: row } = pixels[k];
          sum += (poses[at] * column + poses[at + 1] * row + poses[at + 3] - wanted[k].x) ** 2;
          sum += (poses[at + 4] * column + poses[at + 5] * row + poses[at + 7] - wanted[k].y) ** 2;
          sum += (poses[at + 8] * column + poses[at + 9] * row + poses[at + 11] - wanted[k].z) ** 2;
        }
        if (sum < least) [best, least] = [index, sum];
      }
    }
    return best;
  }

  /** The frame whose picture passes closest to a point: { frame, apartMm }. */
  closestTo({ x, y, z }) {
    const p = this.#poses;
    let [frame, least] = [0, Infinity];
    for (const { segment: { crop }, start, stop } of this.runs) {
      for (let index = start, at = 12 * start; index < stop; index++, at += 12) {
        const [dx, dy, dz] = [x - p[at + 3], y - p[at + 7], z - p[at + 11]];
        const steps = (k) => (dx * p[k] + dy * p[k + 4] + dz * p[k + 8]) / (p[k] ** 2 + p[k + 4] ** 2 + p[k + 8] ** 2);
        const column = clamp(steps(at), crop.left, crop.left + crop.columns - 1);
        const row = clamp(steps(at + 1), crop.top, crop.top + crop.rows - 1);
        const left = (offset, k) => (offset - p[k] * column - p[k + 1] * row) ** 2;
        const sum = left(dx, at) + left(dy, at + 4) + left(dz, at + 8);
        if (sum < least) [frame, least] = [index, sum];
      }
    }
    return { frame, apartMm: Math.sqrt(least) };
  }

  /** The recorded frame to start on: the most central and upright. */
  get home() {
    return this.nearest(this.plane(this.length >> 1).at(this.patientToWorld));
  }
}
