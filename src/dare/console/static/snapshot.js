// Saving the preview as one PNG that carries its warning, doubt, measurement and pose,
// both to read and as JSON inside the file.

import { font, ink } from "./canvas.js";
import { describeContact } from "./contact.js";
import { make, toast } from "./dom.js";
import { toRows } from "./geometry.js";
import { caliperMm, drawMarks, layOut } from "./marks.js";
import { withText } from "./png.js";
import { describeShares } from "./shading.js";

const WARNING = "PREVIEW · NOT FOR DIAGNOSIS";
const [SIDE, HEAD, FOOT, EM] = [900, 56, 164, 18];

export async function saveSnapshot(preview, shading) {
  const panes = preview.panes.map((pane, index) => ({ ...pane, screen: preview.screens[index] }));
  const shown = panes.filter(({ screen }) => screen.plane);
  if (!shown.length) return toast("There is no preview to save yet.");
  const { imageToWorld, segment } = shown[0].screen.plane;
  const facts = {
    warning: WARNING,
    image_to_world: toRows(imageToWorld),
    shape: segment.shape,
    panes: shown.map(({ method, options, contact, screen: { shares } }) => {
      return { method, options, low_confidence: shares.doubtful, no_data: shares.unknown, ...contact };
    }),
    caliper_mm: shown[0].screen.caliper && caliperMm(shown[0].screen.caliper),
    display: shading.state,
  };
  const canvas = compose(shown, facts, shading);
  const png = await new Promise((done) => canvas.toBlob(done));
  const href = URL.createObjectURL(withText(png, "dare", JSON.stringify(facts)));
  const localTime = new Date().toLocaleString("sv").replaceAll(":", "").replace(" ", "-");
  const download = `dare-preview-${localTime}.png`;
  make("a", "", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  toast(`Snapshot ${download} is in your downloads.`);
}

function compose(panes, facts, shading) {
  const canvas = make("canvas", "", { width: SIDE * panes.length, height: HEAD + SIDE + FOOT });
  const context = canvas.getContext("2d", { alpha: false });
  const write = (text, x, y, colour, textAlign = "left") => {
    Object.assign(context, { fillStyle: ink(colour), font: font(EM), textAlign }).fillText(text, x, y);
  };
  panes.forEach((pane, index) => {
    const { plane, pixels, caliper, shares } = pane.screen;
    const layout = layOut(plane, SIDE, SIDE, EM);
    context.save();
    context.translate(index * SIDE, HEAD);
    write(WARNING, 2 * EM, 2 * EM - HEAD, "amber");
    write(
      [pane.method, describeContact(pane.contact).text].filter(Boolean).join(" · "),
      SIDE - 2 * EM,
      2 * EM - HEAD,
      "accent",
      "right",
    );
    const words = describeShares(shares);
    const key = { doubtful: words.doubtful + (shading.state.marking ? "" : ", not marked"), unknown: words.unknown };
    Object.entries(key).forEach(([kind, text], column) => {
      const x = (2 + 20 * column) * EM;
      context.putImageData(shading.swatch(kind, EM), index * SIDE + x, HEAD + SIDE + EM / 2);
      write(text, x + 1.5 * EM, SIDE + 1.35 * EM, "text");
    });
    context.save();
    const { a, b, c, d, e, f } = layout.toField.multiply(plane.canvasToProbe);
    context.transform(a, b, c, d, e, f);
    context.drawImage(pixels, 0, 0);
    context.restore();
    drawMarks(context, plane, layout, ink("accent"), caliper);
    context.restore();
  });
  const lineY = (line) => HEAD + SIDE + (4 + 1.5 * line) * EM;
  write("image_to_world", 2 * EM, lineY(0), "quiet");
  write(`${facts.shape[0]} rows, ${facts.shape[1]} columns`, 2 * EM, lineY(1), "quiet");
  facts.image_to_world.slice(0, 3).forEach((row, line) => {
    const rightEdge = (column) => SIDE - (26 - 8 * column) * EM;
    row.forEach((value, column) => write(value.toFixed(6), rightEdge(column), lineY(line), "text", "right"));
  });
  return canvas;
}
