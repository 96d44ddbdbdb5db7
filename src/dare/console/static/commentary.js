// What the page says about each pane of the preview: its contact, and why it is missing, empty or out of date.

import { describeContact } from "./contact.js";
import { TEXT_MS, paced } from "./dom.js";
import { whyEmpty } from "./emptiness.js";

const BLANK_ABOVE = 0.98;
const EXPLAINED_ABOVE = 0.35;
const LATE_AFTER_MS = 700;
const CHECK_MS = 200;

export class Commentary {
  #builds = {};
  /** For each screen, why it is empty, with the runs that this was found from. */
  #reasons = [];
  #preview;
  #parts;

  constructor(preview, parts) {
    this.#preview = preview;
    this.#parts = parts;
    const comment = paced(TEXT_MS, () => this.#comment());
    preview.shown.listen(comment);
    parts.link.on("status", ({ builds }) => (this.#builds = builds));
    setInterval(() => {
      this.#findReasons();
      comment();
    }, CHECK_MS);
  }

  // This reads every frame's pose, so it is done less often than the rest.
  #findReasons() {
    const { exam, methods } = this.#parts;
    this.#reasons = this.#preview.panes.map((pane, index) => {
      const [screen, known] = [this.#preview.screens[index], this.#reasons[index]];
      if (screen.shares.unknown <= EXPLAINED_ABOVE) return null;
      if (known?.runs === screen.runs) return known;
      return { runs: screen.runs, ...whyEmpty(screen, exam, pane, methods.controlsOf(pane.method)) };
    });
  }

  #comment() {
    const { screens, panes: answered, waitedMs } = this.#preview;
    const panes = this.#parts.probe.plane && answered.length ? answered : this.#parts.methods.panes;
    panes.forEach((pane, index) => {
      const [screen, build] = [screens[index], this.#builds[pane.method] ?? {}];
      const late = Boolean(screen.plane) && waitedMs > LATE_AFTER_MS;
      const { unknown } = screen.shares;
      const reason = unknown > EXPLAINED_ABOVE ? this.#reasons[index] : null;
      screen.element.classList.toggle("stalled", late);
      screen.caption(pane.method, screen.plane ? stateOf(build) : "", describeContact(pane.contact));
      screen.hint(reason && unknown <= BLANK_ABOVE ? `Partly empty. ${reason.title}. ${reason.text}` : "");
      if (late) screen.notify(lateNotice(waitedMs));
      else if (screen.plane) screen.notify(unknown > BLANK_ABOVE ? reason : null);
      else screen.notify(this.#whyMissing(pane, build));
    });
  }

  #whyMissing({ method, error }, build) {
    const { exam } = this.#parts;
    if (!exam.known) return null;
    if (!exam.length) {
      return { title: "This exam has no frames yet", text: "The preview starts with the first frame that arrives." };
    }
    if (error ?? build.error) return this.#refusal(method, error ?? build.error, build.voxel_mm);
    const { label = "Preparing", percent = null } = build.progress ?? {};
    return { title: `Building ${method}`, text: `${label}. Everything else stays in use.`, percent };
  }

  /** Its advice is worded for Python. Here it names the page's controls, and larger voxels are a click away. */
  #refusal(method, advice, voxelMm) {
    const { methods } = this.#parts;
    const controls = [{ name: "voxel_mm", label: "Voxel size" }, ...methods.controlsOf(method).sliders];
    const reworded = (text, { name, label }) => text.replaceAll(`${name}=`, `${label} `).replaceAll(name, label);
    const notice = { title: `Method ${method} cannot show this`, text: controls.reduce(reworded, advice) };
    if (!voxelMm || !advice.includes("voxel_mm")) return notice;
    const size = Number(advice.match(/voxel_mm=(\d+(\.\d+)?)/)?.[1] ?? 2 * voxelMm);
    return {
      ...notice,
      action: { label: `Build with voxels of ${size} mm`, act: () => methods.rebuild(method, size) },
    };
  }
}

function lateNotice(waitedMs) {
  const text = `No answer from the server for ${Math.round(waitedMs / 1000)} s. The picture is out of date.`;
  return { title: "The preview has stopped", text };
}

function stateOf({ error, progress, device }) {
  if (error) return `not updated: ${error}`;
  return progress ? `updating, ${progress.percent}%` : device === "cuda" ? "GPU" : "";
}
