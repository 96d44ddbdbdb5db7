// Saving the preview as one PNG that carries its warning and its pose, both to read and as JSON inside the file.

import { font, ink } from "./canvas.js";
import { make, toast } from "./dom.js";
import { toRows } from "./geometry.js";
import { drawMarks, probeToField } from "./marks.js";
import { withText } from "./png.js";

const WARNING = "PREVIEW · NOT FOR DIAGNOSIS";
const [SIDE, HEAD, FOOT, EM] = [900, 56, 124, 18];

export async function saveSnapshot(preview, shading) {
  const panes = preview.panes.map((pane, index) => ({ ...pane, screen: preview.screens[index] }));
  const shown = panes.filter(({ screen }) => screen.plane);
  if (!shown.length) return toast("There is no preview to save yet.");
  const { imageToWorld, segment } = shown[0].screen.plane;
  const facts = {
    warning: WARNING,
    image_to_world: toRows(imageToWorld),
    shape: segment.shape,
    panes: shown.map(({ method, options }) => ({ method, options })),
    display: { ...shading.settings },
  };
  const canvas = compose(shown, facts);
  const png = await new Promise((done) => canvas.toBlob(done));
  const href = URL.createObjectURL(withText(png, "dare", JSON.stringify(facts)));
  const localTime = new Date().toLocaleString("sv").replaceAll(":", "").replace(" ", "-");
  const download = `dare-preview-${localTime}.png`;
  make("a", "", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  toast(`Snapshot ${download} is in your downloads.`);
}

function compose(panes, facts) {
  const canvas = make("canvas", "", { width: SIDE * panes.length, height: HEAD + SIDE + FOOT });
  const context = canvas.getContext("2d", { alpha: false });
  const write = (text, x, y, colour, textAlign = "left") => {
    Object.assign(context, { fillStyle: ink(colour), font: font(EM), textAlign }).fillText(text, x, y);
  };
  panes.forEach(({ method, screen: { plane, pixels, caliper, shares } }, index) => {
    const toField = new DOMMatrix().translate(index * SIDE, HEAD).multiply(probeToField(plane, SIDE, SIDE, EM));
    context.save();
    context.setTransform(toField.multiply(plane.canvasToProbe));
    context.drawImage(pixels, 0, 0);
    context.resetTransform();
    context.textAlign = "left";
    drawMarks(context, plane, toField, EM, ink("accent"), caliper);
    context.restore();
    write(WARNING, index * SIDE + 2 * EM, 2 * EM, "amber");
    const doubt = `${Math.round(100 * shares.doubtful)}% low confidence`;
    write(`${method} · ${doubt}`, (index + 1) * SIDE - 2 * EM, 2 * EM, "accent", "right");
  });
  const lineY = (line) => HEAD + SIDE + (1.5 + 1.5 * line) * EM;
  write("image_to_world", 2 * EM, lineY(0), "quiet");
  write(`${facts.shape[0]} rows, ${facts.shape[1]} columns`, 2 * EM, lineY(1), "quiet");
  facts.image_to_world.slice(0, 3).forEach((row, line) => {
    const rightEdge = (column) => SIDE - (26 - 8 * column) * EM;
    row.forEach((value, column) => write(value.toFixed(6), rightEdge(column), lineY(line), "text", "right"));
  });
  return canvas;
}
