// The coverage view: a map of one depth, seen from above the skin, of the directions that each place was seen from.

import { Surface, dot, font, ink, roundStep, stroke } from "./canvas.js";
import { $, VIEW_MS, choice, make, paced, remPx, setText } from "./dom.js";
import { onDrag } from "./drag.js";
import { boundsOf, fitted, point } from "./geometry.js";
import { halfFaceMm } from "./probe-body.js";

/** In the order of a cell's bits. */
const DIRECTIONS = ["Straight down", "Rocked →", "Rocked ←", "Fanned ↑", "Fanned ↓"];
const BY_COUNT = ["#a8692a", "#a89a45", "#5fa577", "#3fb9ab", "#9af0e2"];
const [LACKING, SEEN] = [BY_COUNT[0], BY_COUNT[3]];
const ENOUGH = 0.5;
const REFRESH_MS = 500;

export class Coverage {
  #map = null;
  #direction = "";
  #outdated = true;
  #toView = null;
  #exam;
  #probe;
  #cells;
  #front;

  constructor(element, { link, exam, probe }) {
    this.#exam = exam;
    this.#probe = probe;
    const depth = $("#depth");
    const ask = () => {
      if (!this.#outdated || !this.#cells.visible || !exam.length) return;
      this.#outdated = !link.send({ type: "coverage", depth_mm: depth.valueAsNumber });
      setText($("#depth-text"), `${depth.value} mm`);
    };
    const redraw = paced(VIEW_MS, () => this.#drawCells());
    this.#cells = new Surface($("canvas", element), ask);
    this.#front = new Surface($("canvas + canvas", element), redraw);
    setInterval(ask, REFRESH_MS);
    depth.addEventListener("input", () => {
      this.#outdated = true;
      ask();
    });
    exam.changed.listen((replaced) => {
      this.#outdated = true;
      if (exam.length) depth.max = Math.floor(boundsOf(exam.plane(exam.length - 1).outline).bottom);
      if (!replaced) return;
      this.#map = null;
      depth.value = depth.max / 2;
      ask();
      redraw();
    });
    link.on("coverage", (header, cells) => {
      this.#map = { ...header, cells };
      redraw();
    });
    probe.moved.listen(paced(VIEW_MS, () => this.#drawProbe()));

    const buttons = DIRECTIONS.map((name, bit) => make("button", name, { value: bit }));
    for (const button of buttons) button.append(make("b"));
    $("#directions").append(make("button", "All directions"), ...buttons);
    choice($("#directions"), (direction) => {
      this.#direction = direction;
      this.#showKey();
      redraw();
    })("");

    onDrag(element, (start) => {
      this.#carryProbe(start);
      return (_right, _down, event) => this.#carryProbe(event);
    });
  }

  #showKey() {
    const swatch = (colour) => Object.assign(make("i"), { style: `background: ${colour}` });
    const byCount = [make("span", "1"), ...BY_COUNT.map(swatch), make("span", "5 directions")];
    const single = [swatch(SEEN), make("span", "seen"), swatch(LACKING), make("span", "to sweep")];
    $("#coverage-key").replaceChildren(...(this.#direction ? single : byCount));
  }

  #drawCells() {
    const context = this.#cells.fresh();
    this.#toView = null;
    if (this.#map && this.#cells.visible) {
      const { cells, shape: [rows, columns], corner_mm: [left, near], cell_mm: size } = this.#map;
      const { width, height } = this.#cells;
      const em = remPx();
      // The map's second axis is the patient's z, which points up the page.
      const bounds = boundsOf([point(left, -near), point(left + columns * size, -near - rows * size)]);
      this.#toView = fitted(bounds, em, 0.6 * em, width - 2 * em, height - 2.4 * em).flipY();
      const side = size * this.#toView.a;
      const gap = side > 5 ? 0.7 : 0;
      cells.forEach((bits, index) => {
        const corner = point(left + (index % columns) * size, near + (Math.floor(index / columns) + 1) * size);
        const { x, y } = this.#toView.transformPoint(corner);
        context.fillStyle = this.#colourOf(bits);
        context.fillRect(x, y, side - gap, side - gap);
      });
      const barMm = roundStep((2.5 * em) / this.#toView.a);
      const barEnd = point(em + barMm * this.#toView.a, height - em);
      stroke(context, [point(em, barEnd.y), barEnd], ink("quiet"), { width: 2 });
      Object.assign(context, { font: font(0.85 * em), fillStyle: ink("quiet"), textBaseline: "middle" });
      context.fillText(`${barMm} mm`, barEnd.x + em / 2, barEnd.y);
      this.#showShares();
    }
    this.#drawProbe();
  }

  #colourOf(bits) {
    if (!bits) return "#151d28";
    if (this.#direction) return (bits >> this.#direction) & 1 ? SEEN : LACKING;
    return BY_COUNT[DIRECTIONS.filter((_, bit) => (bits >> bit) & 1).length - 1];
  }

  #showShares() {
    const swept = this.#map.cells.filter(Boolean);
    DIRECTIONS.forEach((_, bit) => {
      const share = swept.filter((bits) => (bits >> bit) & 1).length / (swept.length || 1);
      const button = $("#directions").children[bit + 1];
      setText($("b", button), `${Math.round(100 * share)}%`);
      button.style.setProperty("--share", `${100 * share}%`);
      button.classList.toggle("lacking", share < ENOUGH);
    });
  }

  #drawProbe() {
    const context = this.#front.fresh();
    const { plane } = this.#probe;
    if (!this.#toView || !plane) return;
    const toPatient = this.#exam.patientToWorld.inverse().multiply(plane.probeToWorld);
    const ends = [-1, 1].map((side) => {
      const { x, z } = toPatient.transformPoint(point(side * halfFaceMm(plane), 0));
      return this.#toView.transformPoint(point(x, z));
    });
    stroke(context, ends, "#000b", { width: 5 });
    stroke(context, ends, "#fff", { width: 2 });
    dot(context, ends[0], 5.5, "#000b");
    dot(context, ends[0], 4, ink("accent"));
  }

  /** Moves the probe over the skin to the pointer, and keeps its lean. */
  #carryProbe({ offsetX, offsetY }) {
    if (!this.#toView || !this.#probe.plane) return;
    const { patientToWorld } = this.#exam;
    const { x, y } = this.#toView.inverse().transformPoint(point(offsetX, offsetY));
    const probeToPatient = patientToWorld.inverse().multiply(this.#probe.plane.probeToWorld);
    this.#probe.place(patientToWorld.multiply(Object.assign(probeToPatient, { m41: x, m43: y })));
  }
}
