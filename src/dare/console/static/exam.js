// The page's copy of the exam: every frame's pose and segment, but no pixels.

import { Signal } from "./dom.js";
import { Plane, fromRows, point } from "./geometry.js";

const PASS_COLOURS = ["#6aa9ff", "#b79cff", "#8fd18a", "#e8cf7a", "#e79ad0"];
const LIVE_COLOUR = "#ff7a93";

export class Exam {
  changed = new Signal();
  /** Whether the server has described it yet. */
  known = false;
  length = 0;
  segments = [];
  /** Stretches of frames that share a segment: { segment, start, stop }. */
  runs = [];
  patientToWorld = null;
  /** Passes from this one on arrived live, and share the live image's colour. */
  firstLivePass = Infinity;
  #poses = new Float64Array(0);
  #segmentOf = [];

  take({ first, count, first_segment, segments, patient_to_world }, payload) {
    this.known = true;
    this.segments.length = first_segment;
    for (const segment of segments) this.segments.push({ ...segment, index: this.segments.length });
    this.patientToWorld = patient_to_world && fromRows(patient_to_world.flat());
    this.length = first + count;
    if (this.#poses.length < 12 * this.length) {
      const roomier = new Float64Array(24 * this.length);
      roomier.set(this.#poses);
      this.#poses = roomier;
    }
    this.#poses.set(new Float64Array(payload.buffer, payload.byteOffset, 12 * count), 12 * first);
    if (first === 0) this.runs = [];
    this.#segmentOf.length = first;
    for (const index of new Int32Array(payload.buffer, payload.byteOffset + 96 * count, count)) {
      const segment = this.segments[index];
      if (this.runs.at(-1)?.segment !== segment) this.runs.push({ segment, start: this.#segmentOf.length });
      this.runs.at(-1).stop = this.#segmentOf.push(segment);
    }
    this.changed.emit(first === 0);
  }

  /** Tells this exam from another, also after it has grown. */
  get signature() {
    return this.length ? this.#poses.subarray(0, 12).join() : null;
  }

  get passCount() {
    return new Set(this.runs.map((run) => run.segment.pass)).size;
  }

  colourOf({ pass }) {
    return pass >= this.firstLivePass ? LIVE_COLOUR : PASS_COLOURS[pass % PASS_COLOURS.length];
  }

  plane(index) {
    return Plane.of(fromRows(this.#poses.subarray(12 * index, 12 * index + 12)), this.#segmentOf[index]);
  }

  /** The frame that lies closest to `plane`, at both ends of the face and at half the depth. */
  nearest(plane) {
    const imageToWorld = plane.imageToWorld;
    const wanted = landmarks(plane.segment).map((pixel) => imageToWorld.transformPoint(pixel));
    const poses = this.#poses;
    let [best, least] = [0, Infinity];
    for (const { segment, start, stop } of this.runs) {
      const pixels = landmarks(segment);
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

  /** The recorded frame to start on: the most central and upright. */
  get home() {
    return this.nearest(this.plane(this.length >> 1).at(this.patientToWorld));
  }
}

function landmarks({ face: [column, row], crop, upward }) {
  const [half, down] = [crop.columns / 2, upward ? -crop.rows / 2 : crop.rows / 2];
  return [point(column - half, row), point(column + half, row), point(column, row + down)];
}
