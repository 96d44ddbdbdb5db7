// The late image from the remote site, with its age. Ages arrive as durations, so no two clocks are compared.

import { $, Signal, setText } from "./dom.js";
import { Plane, fromRows } from "./geometry.js";
import { Screen } from "./screen.js";

const STALLED_AFTER_MS = 2500;
const UPDATE_MS = 100;
/** The page's clock and the server's may run this much apart in rate. */
const CLOCK_DRIFT = 1e-3;

export class Live {
  shown = new Signal();
  /** Where the live frame was taken, if that is known. */
  plane = null;
  #screen;
  #site = null;
  #segment = null;
  /** The frame on show: { ageS, at, leastLagS, lossless, problem }. */
  #arrival = null;

  constructor(link, shading) {
    this.#screen = new Screen($("#live-screen"), shading, "live");
    link.on("live", (header, pixels) => this.#takeFrame(header, pixels));
    link.on("status", (status) => this.#takeStatus(status));
    link.on("hello", () => {
      this.#site = this.#arrival = this.plane = null;
      this.#screen.clear();
    });
    setInterval(() => this.#describe(), UPDATE_MS);
  }

  #takeFrame({ segment, image_to_world, age_s, sent_s, lossless, problem }, pixels) {
    // A frame that took longer than the quickest to reach this page is older by that much.
    const [at, earlier] = [performance.now(), this.#arrival];
    const lagS = at / 1000 - sent_s;
    const leastLagS = earlier ? Math.min(lagS, earlier.leastLagS + (CLOCK_DRIFT * (at - earlier.at)) / 1000) : lagS;
    this.#arrival = { ageS: age_s + lagS - leastLagS, at, leastLagS, lossless, problem };
    this.#segment = segment ?? this.#segment;
    this.plane = image_to_world && Plane.of(fromRows(image_to_world.flat()), this.#segment);
    this.#screen.show(this.plane ?? Plane.unplaced(this.#segment), pixels);
    if (lossless !== earlier?.lossless) this.#describe();
    this.shown.emit();
  }

  #takeStatus({ site }) {
    this.#site = site;
    $("#live").hidden = !site;
    if (!site) return;
    setText($("#site-name"), site.name);
  }

  #describe() {
    if (!this.#site) return;
    const { name, connected, problem, warning, round_trip_s } = this.#site;
    const frame = this.#arrival;
    const sinceMs = performance.now() - frame?.at;
    const stalled = !(connected && sinceMs < STALLED_AFTER_MS);
    $("#live").classList.toggle("stalled", stalled);
    const atLeast = round_trip_s === null ? "≥ " : "";
    setText($("#live-age"), frame ? `${atLeast}${(frame.ageS + sinceMs / 1000).toFixed(1)} s old` : "");
    setText($("#live-kind"), frame ? (frame.lossless ? "lossless" : "lossy") : "");
    $("#live-kind").classList.toggle("lossy", frame?.lossless === false);
    const lost = frame?.problem && `Tracking is lost: ${frame.problem}`;
    $("#live").classList.toggle("lost", Boolean(lost));
    this.#screen.hint([lost, warning].filter(Boolean).join(" "));
    this.#screen.notify(stalled || problem ? noticeFor(name, connected, problem, frame) : null);
  }
}

function noticeFor(name, connected, problem, frame) {
  if (!connected) return { title: "Not connected", text: problem ?? `Still trying to reach ${name}.` };
  if (problem) return { title: "No live image", text: problem };
  if (frame) return { title: "No new frame", text: "The last that arrived is shown, dimmed." };
  return { title: "Waiting for a frame", text: "The site is connected." };
}
