// The 3D view: the skin, the swept passes, the probe and its plane.
// It is orthographic, so a plane's image maps affinely.

import { Surface, font, ink, stroke, trace } from "./canvas.js";
import { $, VIEW_MS, clamp, keyEntry, paced, remPx } from "./dom.js";
import { onDrag, onWheel } from "./drag.js";
import { axis, boundsOf, dotProduct, fitted, point, pointIn, unit } from "./geometry.js";
import { BODY_HEIGHT, drawProbe, halfFaceMm } from "./probe-body.js";

const FIRST_CAMERA = { turn: -48, tilt: 20, zoom: 1 };
const MOST_RIBS = 48;
const MOST_PATH_POINTS = 500;
const MARGIN_PX = 10;
const SKIN_SHADES = 12;
const MOST_NAMED_PASSES = 4;

export class Scene {
  #camera = { ...FIRST_CAMERA };
  #worldToView = null;
  #ribs = [];
  #paths = [];
  #key = "";
  #element;
  #parts;
  #passes;
  #front;

  constructor(element, parts) {
    this.#parts = parts;
    this.#element = element;
    const field = $(".field", element);
    const redraw = paced(VIEW_MS, () => this.#drawPasses());
    const redrawFront = paced(VIEW_MS, () => this.#drawFront());
    this.#passes = new Surface($("canvas", field), redraw);
    this.#front = new Surface($("canvas + canvas", field), redraw);
    parts.preview.shown.listen(redrawFront);
    parts.live.shown.listen(redrawFront);
    // The skin comes anew whenever the exam has changed, but not often.
    parts.skin.changed.listen(redraw);
    parts.exam.changed.listen((replaced) => replaced && !(parts.exam.length && this.#worldToView) && redraw());
    const look = (change) => {
      Object.assign(this.#camera, change);
      redraw();
    };
    const zoomBy = (ratio) => look({ zoom: clamp(this.#camera.zoom * ratio, 0.3, 8) });
    const move = (right, down) => {
      look({ turn: this.#camera.turn - right / 2, tilt: clamp(this.#camera.tilt + down / 2, -90, 90) });
    };
    onDrag(field, () => ({ move }), zoomBy);
    onWheel(field, (notches) => zoomBy(1.15 ** notches));
    field.addEventListener("dblclick", () => look(FIRST_CAMERA));
  }

  /** A few frames' outlines and the path of the face stand for each pass, however long it is. */
  #sample() {
    const { exam } = this.#parts;
    const stride = Math.ceil(exam.length / MOST_PATH_POINTS);
    const pointsPerRib = Math.ceil(exam.length / stride / MOST_RIBS);
    this.#ribs = [];
    this.#paths = [];
    for (const { segment, start, stop } of exam.runs) {
      const colour = exam.colourOf(segment.pass);
      const points = [];
      for (let index = start; index < stop + stride - 1; index += stride) {
        const { outline, probeToWorld } = exam.plane(Math.min(index, stop - 1));
        if (points.length % pointsPerRib === 0) {
          this.#ribs.push({ colour, points: outline.map((corner) => probeToWorld.transformPoint(corner)) });
        }
        points.push(probeToWorld.transformPoint(point(0, 0)));
      }
      this.#paths.push({ colour, points });
    }
  }

  #drawPasses() {
    const { exam } = this.#parts;
    const context = this.#passes.fresh();
    this.#worldToView = null;
    if (exam.length && this.#passes.visible) {
      this.#sample();
      this.#aim();
      const project = (points) => points.map((corner) => this.#worldToView.transformPoint(corner));
      for (const { colour, points } of this.#ribs) {
        stroke(context, project(points), `${colour}40`, { closed: true });
        context.fillStyle = `${colour}06`;
        context.fill();
      }
      this.#drawSkin(context);
      for (const { colour, points } of this.#paths) stroke(context, project(points), colour, { width: 1.5 });
    }
    this.#drawFront();
  }

  /** Fits the passes in, with room above them for the probe. */
  #aim() {
    const { exam } = this.#parts;
    const { turn, tilt, zoom } = this.#camera;
    const { width, height } = this.#passes;
    const toCamera = new DOMMatrix().rotateAxisAngle(1, 0, 0, tilt).rotateAxisAngle(0, 1, 0, turn);
    const worldToCamera = toCamera.multiply(exam.patientToWorld.inverse());
    const points = this.#ribs.flatMap((rib) => rib.points).map((corner) => worldToCamera.transformPoint(corner));
    points.push(toCamera.transformPoint(point(0, -1.15 * BODY_HEIGHT * halfFaceMm(exam.plane(0)))));
    const [across, down] = [zoom * (width - 2 * MARGIN_PX), zoom * (height - 2 * MARGIN_PX)];
    const toView = fitted(boundsOf(points), (width - across) / 2, (height - down) / 2, across, down);
    this.#worldToView = toView.scale(1, 1, toView.a).multiply(worldToCamera);
  }

  /** Triangles of one shade are filled together, which is quick and leaves no seams. */
  #drawSkin(context) {
    const { points, outward, triangles } = this.#parts.skin;
    const toView = this.#worldToView;
    const towardsEye = unit(point(-toView.m13, -toView.m23, -toView.m33));
    const corners = Array.from({ length: points.length / 3 }, (_, index) =>
      toView.transformPoint(pointIn(points, index)),
    );
    const shades = Array.from({ length: SKIN_SHADES }, () => new Path2D());
    for (let at = 0; at < triangles.length; at += 3) {
      const facing = Math.abs(dotProduct(pointIn(outward, triangles[at]), towardsEye));
      const shade = shades[Math.min(Math.floor(facing * SKIN_SHADES), SKIN_SHADES - 1)];
      trace(
        shade,
        [0, 1, 2].map((corner) => corners[triangles[at + corner]]),
      );
    }
    context.fillStyle = ink("skin");
    shades.forEach((shade, level) => {
      context.globalAlpha = 0.2 + (0.4 * level) / SKIN_SHADES;
      context.fill(shade);
    });
    context.globalAlpha = 1;
  }

  #showKey() {
    const { exam, skin, live } = this.#parts;
    const entries = exam.passes.slice(-MOST_NAMED_PASSES).map((pass) => [[exam.colourOf(pass)], `pass ${pass}`]);
    const earlier = new Set(exam.passes.slice(0, -MOST_NAMED_PASSES).map((pass) => exam.colourOf(pass)));
    if (earlier.size) entries.unshift([[...earlier], "earlier"]);
    if (skin.points.length) entries.push([[ink("skin")], "skin"]);
    if (live.plane) entries.push([[ink("live")], "live", "line"]);
    if (this.#key === (this.#key = entries.join())) return;
    $(".key", this.#element).replaceChildren(...entries.map((entry) => keyEntry(...entry)));
  }

  #drawFront() {
    const { preview, probe, live } = this.#parts;
    if (!this.#front.visible) return;
    this.#showKey();
    const context = this.#front.fresh();
    const [screen] = preview.screens;
    const plane = screen.plane ?? probe.plane;
    if (!this.#worldToView || !plane) return;
    const edgeOf = ({ outline, probeToWorld }) => {
      const toView = this.#worldToView.multiply(probeToWorld);
      return outline.map((corner) => toView.transformPoint(corner));
    };
    const probeToView = this.#worldToView.multiply(plane.probeToWorld);
    if (live.plane) stroke(context, edgeOf(live.plane), ink("live"), { closed: true, dash: [4, 3] });
    if (screen.plane) {
      const { a, b, c, d, e, f } = probeToView.multiply(plane.canvasToProbe);
      context.save();
      context.beginPath();
      trace(context, edgeOf(plane), true);
      context.clip();
      context.transform(a, b, c, d, e, f);
      context.globalAlpha = 0.9;
      context.drawImage(screen.pixels, 0, 0);
      context.restore();
    }
    stroke(context, edgeOf(plane), ink("accent"), { closed: true, width: 1.5 });
    drawProbe(context, plane, probeToView);
    this.#pointTo(context, plane);
  }

  /** An arrow at the edge of the view, towards a probe that has left it. */
  #pointTo(context, plane) {
    const { exam } = this.#parts;
    const { width, height } = this.#front;
    const face = axis(plane.probeToWorld, 4);
    const { x, y } = this.#worldToView.transformPoint(face);
    const away = x < 0 || x > width || y < 0 || y > height;
    const text = away ? `Probe, ${exam.closestTo(face).apartMm.toFixed(0)} mm from the sweep` : null;
    $(".field", this.#element).ariaLabel = text;
    if (!away) return;
    const em = remPx();
    const tip = point(clamp(x, em / 2, width - em / 2), clamp(y, em / 2, height - em / 2));
    const toTip = new DOMMatrix()
      .translate(tip.x, tip.y)
      .rotateFromVector(x - width / 2, y - height / 2)
      .scale(em);
    const arrow = [point(-0.9, -0.55), point(0, 0), point(-0.9, 0.55)].map((corner) => toTip.transformPoint(corner));
    stroke(context, arrow, ink("accent"), { width: 2.5 });
    Object.assign(context, {
      font: font(0.9 * em),
      fillStyle: ink("accent"),
      textAlign: "center",
      textBaseline: "middle",
    });
    const half = context.measureText(text).width / 2 + 2 * em;
    context.fillText(text, clamp(tip.x, half, width - half), clamp(tip.y, 2.2 * em, height - 2.2 * em));
  }
}
