// The 3D view: the swept passes, the probe and its plane. It is orthographic, so a plane's image maps affinely.

import { Surface, ink, roundStep, stroke, trace } from "./canvas.js";
import { $, VIEW_MS, clamp, paced } from "./dom.js";
import { onDrag, onWheel } from "./drag.js";
import { boundsOf, fitted, point } from "./geometry.js";
import { BODY_HEIGHT, drawProbe, halfFaceMm } from "./probe-body.js";

const FIRST_CAMERA = { turn: -48, tilt: 20, zoom: 1 };
const MOST_RIBS = 48;
const MOST_PATH_POINTS = 500;
const MARGIN_PX = 10;
const REGROW_MS = 1000;

export class Scene {
  #camera = { ...FIRST_CAMERA };
  #worldToView = null;
  #ribs = [];
  #paths = [];
  #regrowTimer = null;
  #parts;
  #passes;
  #front;

  constructor(element, parts) {
    this.#parts = parts;
    const redraw = paced(VIEW_MS, () => this.#drawPasses());
    const redrawFront = paced(VIEW_MS, () => this.#drawFront());
    this.#passes = new Surface($("canvas", element), redraw);
    this.#front = new Surface($("canvas + canvas", element), redraw);
    parts.preview.shown.listen(redrawFront);
    parts.live.shown.listen(redrawFront);
    parts.exam.changed.listen((replaced) => {
      const regrow = () => {
        this.#regrowTimer = null;
        this.#sample();
        redraw();
      };
      if (replaced) regrow();
      else this.#regrowTimer ??= setTimeout(regrow, REGROW_MS);
    });
    const look = (change) => {
      Object.assign(this.#camera, change);
      redraw();
    };
    onDrag(element, () => (right, down) => {
      look({ turn: this.#camera.turn - right / 2, tilt: clamp(this.#camera.tilt + down / 2, -90, 90) });
    });
    onWheel(element, (notches) => look({ zoom: clamp(this.#camera.zoom * 1.15 ** notches, 0.3, 8) }));
    element.addEventListener("dblclick", () => look(FIRST_CAMERA));
  }

  /** A few frames' outlines and the path of the face stand for each pass, however long it is. */
  #sample() {
    const { exam } = this.#parts;
    const stride = Math.ceil(exam.length / MOST_PATH_POINTS);
    const pointsPerRib = Math.ceil(exam.length / stride / MOST_RIBS);
    this.#ribs = [];
    this.#paths = [];
    for (const { segment, start, stop } of exam.runs) {
      const colour = exam.colourOf(segment);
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
      this.#aim();
      const project = (points) => points.map((corner) => this.#worldToView.transformPoint(corner));
      this.#drawSkin(context);
      for (const { colour, points } of this.#ribs) {
        stroke(context, project(points), `${colour}40`, { closed: true });
        context.fillStyle = `${colour}06`;
        context.fill();
      }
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

  #drawSkin(context) {
    const { patientToWorld } = this.#parts.exam;
    const toPatient = patientToWorld.inverse();
    const seen = this.#ribs.flatMap((rib) => rib.points).map((corner) => toPatient.transformPoint(corner));
    const bounds = boundsOf(seen.map(({ x, z }) => point(x, z)));
    const step = roundStep(Math.max(bounds.width, bounds.height, 1) / 10);
    const [left, near] = [bounds.left, bounds.top].map((edge) => Math.floor(edge / step));
    const [right, far] = [bounds.right, bounds.bottom].map((edge) => Math.ceil(edge / step));
    const toView = this.#worldToView.multiply(patientToWorld).scale3d(step);
    const line = (...ends) => stroke(context, ends.map(([x, z]) => toView.transformPoint(point(x, 0, z))), "#ffffff12");
    for (let x = left; x <= right; x++) line([x, near], [x, far]);
    for (let z = near; z <= far; z++) line([left, z], [right, z]);
  }

  #drawFront() {
    const { preview, probe, live } = this.#parts;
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
  }
}
