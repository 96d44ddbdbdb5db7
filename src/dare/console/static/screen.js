// One scanner's screen. Pixels are kept at their own size, and the browser scales them to true aspect.

import { Surface, ink } from "./canvas.js";
import { $, TEXT_MS, clone, paced, remPx, setText } from "./dom.js";
import { boundsOf, point } from "./geometry.js";
import { caliperText, drawMarks, probeToField } from "./marks.js";

export class Screen {
  element = clone("#screen");
  field = $(".field", this.element);
  pixels = $(".pixels", this.element);
  /** Where the picture on show was taken, or null if there is none. */
  plane = null;
  caliper = null;
  shares = { doubtful: 0, unknown: 0 };
  #context = this.pixels.getContext("2d", { alpha: false });
  #marks = new Surface($(".marks", this.element), () => this.#layOut());
  #toField = new DOMMatrix();
  #shading;
  #colour;
  #image = null;
  #levels = null;
  #layout = "";
  #describeShares = paced(TEXT_MS, () => {
    const words = (share, what) => (share < 0.005 ? "" : `${Math.round(100 * share)}% ${what}`);
    setText($(".doubt", this.element), words(this.shares.doubtful, "low confidence"));
    setText($(".unknown", this.element), words(this.shares.unknown, "no data"));
  });

  constructor(parent, shading, colour) {
    this.#shading = shading;
    this.#colour = colour;
    shading.changed.listen(() => this.#paint());
    parent.append(this.element);
    this.clear();
  }

  get mmPerPx() {
    return 1 / this.#toField.a;
  }

  /** The pointer's place in the probe's frame. */
  pointMm({ clientX, clientY }) {
    const { left, top } = this.field.getBoundingClientRect();
    return this.#toField.inverse().transformPoint(point(clientX - left, clientY - top));
  }

  show(plane, echoes, runs) {
    const { rows, columns } = plane.segment.crop;
    if (this.#image?.width !== columns || this.#image.height !== rows) {
      this.#image = new ImageData(columns, rows);
      Object.assign(this.pixels, { width: columns, height: rows });
    }
    this.plane = plane;
    this.#levels = [echoes, runs];
    this.#paint();
    const { a, c, d } = plane.imageToProbe;
    const layout = [plane.segment.index, ...[a, c, d].map((mm) => Math.round(1e6 * mm))].join();
    if (layout !== this.#layout) this.#layOut();
    this.#layout = layout;
  }

  clear() {
    this.plane = null;
    this.#layout = "";
    this.shares = { doubtful: 0, unknown: 0 };
    this.#describeShares();
    this.#layOut();
  }

  measure(ends) {
    if (ends === this.caliper) return;
    this.caliper = ends;
    this.field.ariaLabel = ends && `Caliper: ${caliperText(ends)}`;
    this.#layOut();
  }

  caption(name, state = "") {
    setText($(".legend b", this.element), name);
    setText($(".state", this.element), state);
  }

  /** Shows { title, text, percent } over the picture, or nothing for null. A percent of null is an endless bar. */
  notify(notice) {
    const box = $(".notice", this.element);
    const [title, text, bar] = box.children;
    box.toggleAttribute("hidden", !notice);
    if (!notice) return;
    setText(title, notice.title);
    setText(text, notice.text);
    bar.hidden = notice.percent === undefined;
    if (Number.isFinite(notice.percent)) bar.value = notice.percent;
    else bar.removeAttribute("value");
  }

  #paint() {
    if (!this.plane) return;
    this.shares = this.#shading.paint(this.#image, ...this.#levels);
    this.#context.putImageData(this.#image, 0, 0);
    this.#describeShares();
  }

  #layOut() {
    const context = this.#marks.fresh();
    this.pixels.hidden = !this.plane;
    if (!this.plane || !this.#marks.visible) return;
    const { width, height } = boundsOf(this.plane.outline);
    this.element.style.setProperty("--aspect", (height / width).toFixed(3));
    const em = remPx();
    this.#toField = probeToField(this.plane, this.#marks.width, this.#marks.height, em);
    // Without a GPU, drawing is much cheaper if nothing lies over the picture, and rounding does not skew it.
    const placing = this.#toField.multiply(this.plane.canvasToProbe);
    if (Math.abs(placing.c) * this.pixels.height < 0.1) placing.c = 0;
    Object.assign(this.pixels.style, { transform: placing, zIndex: this.caliper ? 0 : 1 });
    drawMarks(context, this.plane, this.#toField, em, ink(this.#colour), this.caliper);
  }
}
