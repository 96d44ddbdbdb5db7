// One scanner's screen. Pixels are kept at their own size, and the browser scales them to true aspect.

import { Surface, ink } from "./canvas.js";
import { $, TEXT_MS, clamp, clone, paced, remPx, setText } from "./dom.js";
import { inside } from "./drag.js";
import { boundsOf, minus, times } from "./geometry.js";
import { caliperText, drawMarks, layOut } from "./marks.js";
import { describeShares } from "./shading.js";
import { MOST_ZOOM } from "./zoom.js";

export class Screen {
  element = clone("#screen");
  field = $(".field", this.element);
  pixels = $(".pixels", this.element);
  /** Where the picture on show was taken, or null if there is none. */
  plane = null;
  /** The picture's runs of trust, as the server sent them. */
  runs;
  caliper = null;
  shares = { doubtful: 0, unknown: 0 };
  #context = this.pixels.getContext("2d", { alpha: false });
  #marks = new Surface($(".marks", this.element), () => this.#layOut());
  #layout = { toField: new DOMMatrix() };
  #zoom;
  #shading;
  #colour;
  #image = null;
  #echoes = null;
  #laidOutFor = null;
  #describeShares = paced(TEXT_MS, () => {
    const words = describeShares(this.shares);
    setText($(".doubt", this.element), this.shares.doubtful < 0.005 ? "" : words.doubtful);
    setText($(".unknown", this.element), this.shares.unknown < 0.005 ? "" : words.unknown);
  });

  constructor(parent, shading, colour, zoom) {
    this.#shading = shading;
    this.#colour = colour;
    shading.changed.listen(() => this.#paint());
    this.#zoom = zoom;
    zoom?.changed.listen(() => this.#layOut());
    $(".zoom", this.element).addEventListener("click", () => this.zoomBy(zoom.factor < MOST_ZOOM / 2 ? 2 : 0));
    parent.append(this.element);
    this.clear();
  }

  get mmPerPx() {
    return 1 / this.#layout.toField.a;
  }

  /** A point of the window, in the probe's frame. */
  pointMm(inWindow) {
    return this.#layout.toField.inverse().transformPoint(inside(this.field, inWindow));
  }

  /** Magnifies, and moves what was at the window's point `from` to `to`. With neither, the middle stays put. */
  zoomBy(ratio, from, to = from) {
    if (!this.plane) return;
    const factor = clamp(ratio * this.#zoom.factor, 1, MOST_ZOOM);
    let { centre } = this.#layout;
    if (from) centre = minus(this.pointMm(from), times(minus(this.pointMm(to), centre), this.#zoom.factor / factor));
    this.#zoom.state = { factor, centre };
  }

  /** `echoes` are grey levels, or for a live frame in colour three levels for each pixel. */
  show(plane, echoes, runs) {
    const { rows, columns } = plane.segment.crop;
    if (this.#image?.width !== columns || this.#image.height !== rows) {
      this.#image = new ImageData(columns, rows);
      Object.assign(this.pixels, { width: columns, height: rows });
    }
    this.plane = plane;
    [this.#echoes, this.runs] = [echoes, runs];
    this.#paint();
    const { a, c, d } = plane.imageToProbe;
    const [segment, pixel] = [plane.segment, [a, c, d].map((mm) => Math.round(1e6 * mm)).join()];
    if (segment !== this.#laidOutFor?.segment || pixel !== this.#laidOutFor.pixel) this.#layOut();
    this.#laidOutFor = { segment, pixel };
  }

  clear() {
    this.plane = null;
    this.#laidOutFor = null;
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

  caption(name, state = "", contact = { text: "", off: false }) {
    setText($(".legend b", this.element), name);
    setText($(".state", this.element), state);
    setText($(".contact", this.element), contact.text);
    $(".contact", this.element).classList.toggle("off", contact.off);
  }

  /** A line at the foot of the picture, which leaves it in view. */
  hint(text) {
    setText($(".hint", this.element), text);
    $(".hint", this.element).toggleAttribute("hidden", !text);
  }

  /** Shows { title, text, percent, action } over the picture, or nothing. A percent of null is an endless bar. */
  notify(notice) {
    const box = $(".notice", this.element);
    const [title, text, bar, button] = box.children;
    box.toggleAttribute("hidden", !notice);
    if (!notice) return;
    setText(title, notice.title);
    setText(text, notice.text);
    setText(button, notice.action?.label ?? "");
    Object.assign(button, { hidden: !notice.action, onclick: notice.action?.act });
    bar.hidden = notice.percent === undefined;
    if (Number.isFinite(notice.percent)) bar.value = notice.percent;
    else bar.removeAttribute("value");
  }

  #paint() {
    if (!this.plane) return;
    if (this.#echoes.length > this.#image.width * this.#image.height)
      this.#shading.paintColour(this.#image, this.#echoes);
    else this.shares = this.#shading.paint(this.#image, this.#echoes, this.runs);
    this.#context.putImageData(this.#image, 0, 0);
    this.#describeShares();
  }

  #layOut() {
    const context = this.#marks.fresh();
    this.pixels.hidden = !this.plane;
    if (!this.plane || !this.#marks.visible) return;
    const { width, height } = boundsOf(this.plane.outline);
    this.element.style.setProperty("--aspect", (height / width).toFixed(3));
    const factor = this.#zoom?.factor ?? 1;
    if (this.#zoom) setText($(".zoom", this.element), `Zoom ${+factor.toFixed(1)}×`);
    this.element.classList.toggle("zoomed", factor > 1);
    this.#layout = layOut(this.plane, this.#marks.width, this.#marks.height, remPx(), this.#zoom);
    // Without a GPU, drawing is much cheaper if nothing lies over the picture, and rounding does not skew it.
    const placing = this.#layout.toField.multiply(this.plane.canvasToProbe);
    if (Math.abs(placing.c) * this.pixels.height < 0.1) placing.c = 0;
    Object.assign(this.pixels.style, { transform: placing, zIndex: this.caliper || factor > 1 ? 0 : 1 });
    drawMarks(context, this.plane, this.#layout, ink(this.#colour), this.caliper);
  }
}
