// The controls for the probe and the picture's levels, and the slider along the sweep.

import { $, TEXT_MS, count, make, paced, setText, signed, slider } from "./dom.js";
import { MOTIONS } from "./probe.js";

const ARROWS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

export function showMotions(probe) {
  const shows = Object.entries(MOTIONS).map(([name, { unit, keys, range }]) => {
    const label = name[0].toUpperCase() + name.slice(1);
    const format = (value) => signed(value, 1) + (unit === "mm" ? " mm" : unit);
    const control = { label, name, min: -range, max: range, step: 0.1, value: 0, format };
    const { row, caption, show } = slider(control, (value) => probe.set({ [name]: value }));
    caption.append(...keys.map((code) => make("kbd", ARROWS[code] ?? code.at(-1))));
    $("#motions").append(row);
    return () => show(probe.offsets[name]);
  });
  probe.moved.listen(paced(TEXT_MS, () => shows.forEach((show) => show())));
}

export function showLevels(shading) {
  const controls = [
    { label: "Gain", name: "gain_db", min: -12, max: 12, step: 0.5, format: (value) => `${signed(value, 1)} dB` },
    { label: "Contrast", name: "contrast", min: 0.5, max: 2, step: 0.05, format: (value) => value.toFixed(2) },
  ];
  for (const control of controls) {
    const value = shading.settings[control.name];
    $("#levels").append(slider({ ...control, value }, (level) => shading.set({ [control.name]: level })).row);
  }
  $("#marking").checked = shading.settings.marking;
  $("#marking").addEventListener("change", ({ target }) => shading.set({ marking: target.checked }));
}

export function showSweepSlider(exam, probe) {
  const along = $("#along");
  along.addEventListener("input", () => probe.goTo(along.valueAsNumber));
  $("#snap").addEventListener("click", () => probe.snap());

  const showPlace = paced(TEXT_MS, () => {
    along.disabled = $("#snap").disabled = !probe.plane;
    if (!probe.plane) return setText($("#along-text"), "");
    const frame = probe.onFrame ? probe.frame : exam.nearest(probe.plane);
    along.max = exam.length - 1;
    along.value = frame;
    const { pass, name } = exam.plane(frame).segment;
    along.title = name;
    setText($("#along-text"), `${probe.onFrame ? "On" : "Near"} frame ${frame} · pass ${pass}`);
  });
  const showPasses = paced(4 * TEXT_MS, () => {
    setText($("#exam-size"), `${count(exam.length, "frame")} in ${count(exam.passCount, "pass", "passes")}`);
    const percent = (frame) => `${((100 * frame) / exam.length).toFixed(1)}%`;
    const band = ({ segment, start, stop }) => `${exam.colourOf(segment)}99 ${percent(start)} ${percent(stop)}`;
    along.style.setProperty("--track", exam.length ? `linear-gradient(to right, ${exam.runs.map(band)})` : "");
    showPlace();
  });
  probe.moved.listen(showPlace);
  exam.changed.listen(showPasses);
}
