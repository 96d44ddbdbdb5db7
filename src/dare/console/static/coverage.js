// The coverage view: a map, at one depth under the skin, of the directions that each place was seen from.

import { Surface, dot, font, ink, roundStep, stroke } from "./canvas.js";
import { CoverageMap, aimedAt } from "./coverage-map.js";
import { $, VIEW_MS, choice, keyEntry, make, paced, remPx, setText } from "./dom.js";
import { inside, onDrag, pointerAt } from "./drag.js";
import { boundsOf, fitted, point } from "./geometry.js";

const LEAN = Math.tan((15 * Math.PI) / 180);
/** In the order of a cell's bits, with how far the beam leans to the map's right and top for each mm of depth. */
const DIRECTIONS = [
  { name: "Straight down", lean: [0, 0] },
  { name: "Leaning →", lean: [LEAN, 0] },
  { name: "Leaning ←", lean: [-LEAN, 0] },
  { name: "Leaning ↑", lean: [0, LEAN] },
  { name: "Leaning ↓", lean: [0, -LEAN] },
];
const BY_COUNT = ["#a8692a", "#a89a45", "#5fa577", "#3fb9ab", "#9af0e2"];
const [LACKING, SEEN, UNSEEN] = [BY_COUNT[0], BY_COUNT[3], "#1d2734"];
const ENOUGH = 0.5;
const REFRESH_MS = 500;

export class Coverage {
  map = null;
  /** From (column, row) to the field. Row 0 is drawn at the bottom. */
  toField = null;
  #direction = "";
  #outdated = true;
  /** While a pointer is down, the map must stay as it is under it. */
  #held = false;
  #parts;
  #element;
  #cells;
  #front;

  constructor(element, parts) {
    const { link, exam, probe } = (this.#parts = parts);
    this.#element = element;
    const [field, depth] = [$(".field", element), $("#depth")];
    const ask = () => {
      if (!this.#outdated || !this.#cells.visible || !exam.length) return;
      this.#outdated = !link.send({ type: "coverage", depth_mm: depth.valueAsNumber, hold_still: this.#held });
      setText($("#depth-text"), `${depth.value} mm`);
    };
    const redraw = paced(VIEW_MS, () => this.#drawCells());
    this.#cells = new Surface($("canvas", field), ask);
    this.#front = new Surface($("canvas + canvas", field), redraw);
    setInterval(ask, REFRESH_MS);
    depth.addEventListener("input", () => {
      this.#outdated = true;
      ask();
    });
    exam.changed.listen(() => {
      this.#outdated = true;
      depth.max = Math.floor(exam.deepestMm);
      if (this.map && exam.length) return;
      this.map = null;
      depth.value = depth.max / 2;
      ask();
      redraw();
    });
    link.on("coverage", (header, payload) => {
      if (this.#held !== header.held_still) this.#outdated = true;
      if (this.#held && !header.held_still) return;
      this.map = new CoverageMap(header, payload);
      redraw();
    });
    probe.moved.listen(paced(VIEW_MS, () => this.#drawPlane()));

    const buttons = DIRECTIONS.map(({ name }, bit) => make("button", name, { value: bit }));
    for (const button of buttons) button.append(make("b"));
    $("#directions").append(make("button", "All directions"), ...buttons);
    const choose = (direction) => {
      press((this.#direction = direction));
      this.#showKey();
      redraw();
    };
    const press = choice($("#directions"), choose);
    choose("");
    onDrag(field, (start) => this.#grab(field, start));
  }

  #grab(field, start) {
    const { probe } = this.#parts;
    const { grip, plane } = probe;
    const hold = plane && this.map?.holdOf(plane);
    if (hold && this.#direction) hold.lean = DIRECTIONS[this.#direction].lean;
    const look = (event) => hold && this.map && this.toField && this.#lookAt(inside(field, pointerAt(event)), hold);
    this.#held = true;
    look(start);
    return {
      move: (_right, _down, event) => look(event),
      cancel: () => grip && probe.takeUp(grip),
      end: () => ([this.#held, this.#outdated] = [false, true]),
    };
  }

  /** Leans and places the probe so that its central beam passes through that point of the map. */
  #lookAt(inField, hold) {
    const { exam, skin, probe } = this.#parts;
    const spot = this.map.spotAt(this.toField.inverse().transformPoint(inField));
    const pose = aimedAt(spot, hold, exam.plane(exam.home), skin);
    probe.goTo(exam.nearest(probe.plane.at(pose)), pose);
  }

  #showKey() {
    const seen = this.#direction
      ? [keyEntry([SEEN], "seen"), keyEntry([LACKING], "not this way")]
      : [keyEntry(BY_COUNT, "1 to 5 directions")];
    $(".key", this.#element).replaceChildren(
      ...seen,
      keyEntry([UNSEEN], "never seen"),
      keyEntry(["#fff"], "your plane", "line"),
    );
  }

  #drawCells() {
    const context = this.#cells.fresh();
    this.toField = null;
    if (this.map && this.#cells.visible) {
      const { bits, rows, columns, cellMm } = this.map;
      const { width, height } = this.#cells;
      const em = remPx();
      const bounds = boundsOf([point(-0.5, 0.5), point(columns - 0.5, 0.5 - rows)]);
      this.toField = fitted(bounds, em / 2, em / 2, width - em, height - 2 * em).flipY();
      const side = this.toField.a;
      const gap = side > 5 ? 0.7 : -0.5; // Small cells overlap, or their seams would make a pattern.
      const { x: left, y: bottom } = this.toField.transformPoint(point(-0.5, 0.5));
      bits.forEach((cell, index) => {
        context.fillStyle = this.#colourOf(cell);
        context.fillRect(
          left + (index % columns) * side,
          bottom - Math.floor(index / columns) * side,
          side - gap,
          side - gap,
        );
      });
      drawScaleBar(context, side / cellMm, point(em, height - 0.75 * em), em);
      this.#showShares();
    }
    this.#drawPlane();
  }

  #colourOf(cell) {
    if (!cell) return UNSEEN;
    if (this.#direction) return (cell >> this.#direction) & 1 ? SEEN : LACKING;
    return BY_COUNT[DIRECTIONS.filter((_, bit) => (cell >> bit) & 1).length - 1];
  }

  #showShares() {
    const swept = this.map.bits.filter(Boolean);
    DIRECTIONS.forEach((_, bit) => {
      const share = swept.filter((cell) => (cell >> bit) & 1).length / (swept.length || 1);
      const button = $("#directions").children[bit + 1];
      setText($("b", button), `${Math.round(100 * share)}%`);
      button.style.setProperty("--share", `${100 * share}%`);
      button.classList.toggle("lacking", share < ENOUGH);
    });
  }

  #drawPlane() {
    if (!this.#front.visible) return;
    const context = this.#front.fresh();
    const { plane } = this.#parts.probe;
    const line = this.map && this.toField && plane && this.map.crossing(plane);
    if (!line?.length) return;
    const points = line.map((place) => this.toField.transformPoint(place));
    stroke(context, points, "#000b", { width: 5 });
    stroke(context, points, "#fff", { width: 2 });
    dot(context, points[0], 5.5, "#000b");
    dot(context, points[0], 4, ink("accent"));
  }
}

function drawScaleBar(context, pxPerMm, start, em) {
  const barMm = roundStep((2.5 * em) / pxPerMm);
  const end = point(start.x + barMm * pxPerMm, start.y);
  stroke(context, [start, end], ink("quiet"), { width: 2 });
  Object.assign(context, { font: font(0.85 * em), fillStyle: ink("quiet"), textBaseline: "middle" });
  context.fillText(`${barMm} mm of skin`, end.x + em / 2, end.y);
}
