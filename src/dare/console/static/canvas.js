// Sharp drawing on canvases that fill their parent, in CSS pixels.

const style = getComputedStyle(document.documentElement);
const inks = {};

/** A colour of the style sheet, by name. It is kept, because asking forces a layout. */
export const ink = (name) => (inks[name] ??= style.getPropertyValue(`--${name}`));
export const font = (sizePx) => `${sizePx}px ${style.fontFamily}`;

export class Surface {
  width = 0;
  height = 0;
  // A browser puts off drawing on a canvas until it paints, where the preview waits. Off screen, it draws when told.
  #draft = new OffscreenCanvas(0, 0).getContext("2d");
  #drafted = false;
  // That of the draft. On another monitor the window's can differ, with no resize to say so.
  #density = 1;
  #shown;

  constructor(canvas, resized = () => {}) {
    this.#shown = canvas.getContext("bitmaprenderer");
    new ResizeObserver(([{ contentRect }]) => {
      ({ width: this.width, height: this.height } = contentRect);
      this.#density = devicePixelRatio;
      const [width, height] = [this.width, this.height].map((size) => Math.round(size * this.#density));
      Object.assign(this.#draft.canvas, { width, height });
      resized();
    }).observe(canvas);
  }

  get visible() {
    return this.#draft.canvas.width > 0 && this.#draft.canvas.height > 0;
  }

  /** Returns a blank context. What the caller draws there replaces what is on show. */
  fresh() {
    this.#draft.reset();
    this.#draft.scale(this.#density, this.#density);
    this.#drafted = true;
    queueMicrotask(() => this.#show());
    return this.#draft;
  }

  #show() {
    if (this.#drafted && this.visible) this.#shown.transferFromImageBitmap(this.#draft.canvas.transferToImageBitmap());
    this.#drafted = false;
  }
}

/** Adds a line through `points` to the present path. */
export function trace(context, points, closed = false) {
  points.forEach(({ x, y }, index) => (index ? context.lineTo(x, y) : context.moveTo(x, y)));
  if (closed) context.closePath();
}

export function stroke(context, points, colour, { width = 1, closed = false, dash = [] } = {}) {
  context.beginPath();
  trace(context, points, closed);
  context.setLineDash(dash);
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  context.stroke();
}

export function dot(context, { x, y }, radius, colour) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.fill();
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is at least `least`. */
export function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].find((factor) => factor * decade >= least) * decade;
}
